// From a job to what the harness needs for its launch.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cli/job.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

// All exponent, with no sign and no zero.
double from_e8m0(std::byte byte) {
  const int exponent = std::to_integer<int>(byte);
  return exponent == 255 ? std::nan("") : std::ldexp(1.0, exponent - 127);
}

std::vector<double> floats_of(const Input& input) {
  const Tensor& tensor = input.tensor;
  if (tensor.dtype == "F64") {
    std::vector<double> values(tensor.bytes.size() / sizeof(double));
    if (!values.empty()) std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
    return values;
  }
  if (tensor.dtype == "F8_E8M0") {
    std::vector<double> values(tensor.bytes.size());
    std::ranges::transform(tensor.bytes, values.begin(), from_e8m0);
    return values;
  }
  const std::optional<Type> type = type_of(tensor.dtype);
  if (!type || type == int8 || type == int32 || type == int64) {
    reject("{} is not of a float type that gemmsmith reads. Save it as F32, BF16 or F16.",
           input.label());
  }
  return harness::decode_all(*type, tensor.bytes);
}

// A residual is as large as D, and a block copy is many times faster than a conversion.
harness::Bytes values_of(Type type, const Input& input) {
  if (input.tensor.dtype != dtype_of(type)) return harness::encode_all(type, floats_of(input));
  return {input.tensor.bytes.begin(), input.tensor.bytes.end()};
}

void add_group_sizes(const std::vector<GroupSize>& groups, const Problem& p,
                     harness::Setup& setup) {
  std::int64_t total = 0;
  for (const auto& [m, n, k] : groups) {
    total += m;
    if (p.form == Form::experts) {
      setup.tables.ends.push_back(static_cast<std::int32_t>(total));
    } else if (p.form == Form::masked) {
      setup.tables.counts.push_back(static_cast<std::int32_t>(m));
    } else {
      setup.groups.push_back({.m = m, .n = n.value_or(p.n), .k = k.value_or(p.k)});
    }
  }
  if (p.form != Form::experts) {
    setup.expected_m = (total + std::ssize(groups) - 1) / std::ssize(groups);
  }
}

double bytes_of(const TensorInfo& x) { return static_cast<double>(x.span()) * size_of(x.type); }

// Past 32 MiB, a convolution's random activations repeat a few samples, which the host can make at
// once. Their number is odd, so that an offset which wraps at a power of two meets other values.
std::int64_t period_of(const Job& job, const Signature& signature) {
  using harness::ConvRole;
  if (job.inputs.contains(ConvRole::x) || job.inputs.contains(ConvRole::dy))
    return job.batch.front();
  const double sample = bytes_of(signature.tensor(ConvRole::x, {.batch = 1})) +
                        bytes_of(signature.tensor(ConvRole::y, {.batch = 1}));
  const auto fitting = static_cast<std::int64_t>((32 << 20) / sample);
  return std::min(job.batch.front(), std::max<std::int64_t>(fitting | 1, 3));
}

}  // namespace

void require_room(const Signature& signature, const LaunchSizes& sizes, int copies) {
  double needed = 0;
  for (const TensorInfo& x : signature.tensors(sizes)) {
    const std::int64_t each = x.passing == TensorInfo::Passing::direct || x.slot == Role::groups
                                  ? 1
                                  : sizes.batch.value_or(1);
    needed += bytes_of(x) * static_cast<double>(each * copies);
  }
  const auto present = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > present) {
    reject("the operands take {:.1f} GB, and this machine has {:.1f} GB. Use a smaller problem.",
           needed * 1e-9, present * 1e-9);
  }
}

harness::Setup make_setup(const Flags& flags, const Job& job, std::int64_t m, int copies) {
  const Signature signature(job.request);
  const LaunchSizes sizes = job.sizes(m);
  harness::Setup setup{.seed = flags.seed, .m = m, .batch = sizes.batch};
  if (!flags.group_sizes.empty()) add_group_sizes(flags.group_sizes, job.product(), setup);
  if (std::holds_alternative<ConvProblem>(job.request.problem))
    setup.period = period_of(job, signature);
  // Groups of their own sizes may be far smaller than their bounds.
  if (setup.groups.empty()) {
    require_room(signature, {m, setup.period > 0 ? setup.period : sizes.batch});
    require_room(signature, sizes, copies);
  }
  for (const auto& [slot, input] : job.inputs) {
    setup.values[slot] = values_of(signature.tensor(slot).type, input);
  }
  return setup;
}

}  // namespace gemmsmith::cli
