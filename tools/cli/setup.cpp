#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cli/job.h"
#include "cli/shapes.h"
#include "core/types.h"
#include "harness/placement.h"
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
  if (!type || type == int8 || type == int32) {
    reject("{} is not of a float type that gemmsmith reads. Save it as F32, BF16 or F16.",
           input.label());
  }
  return harness::decode_all(*type, tensor.bytes);
}

// A, B and C are taken as they are. The others are converted only if their type differs, since a
// residual is as large as D, and a block copy is many times faster.
harness::Bytes values_of(const Problem& problem, Role role, const Input& input) {
  const Type type = role >= Role::named  ? problem.operands.at(harness::named_index(role)).type
                    : role == Role::bias ? problem.bias.value_or(f32)
                                         : f32;
  if (role == Role::a || role == Role::b || role == Role::c ||
      input.tensor.dtype == dtype_of(type)) {
    return {input.tensor.bytes.begin(), input.tensor.bytes.end()};
  }
  return harness::encode_all(type, floats_of(input));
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

// The harness holds a copy of each operand on the host.
void require_memory(const Job& job, std::int64_t m) {
  const Problem& p = job.problem;
  const auto bytes = [&job](Role role, Type type, std::int64_t rows, std::int64_t columns) {
    double total = static_cast<double>(rows * columns) * size_of(type);
    for (const std::int64_t size : batch_of(job, role)) total *= static_cast<double>(size);
    return total;
  };
  const std::int64_t width = harness::d_columns(p, p.n);
  double total = bytes(Role::a, p.a, m, p.k) + bytes(Role::b, p.a, p.n, p.k) +
                 bytes(Role::d, p.d.value_or(p.a), m, width);
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    const NamedOperand& x = p.operands[i];
    if (x.extent == Extent::matrix) total += bytes(harness::named_role(i), x.type, m, width);
  }
  require_room(total);
}

}  // namespace

void require_room(double needed) {
  const auto present = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > present) {
    reject("the operands take {:.1f} GB, and this machine has {:.1f} GB. Use a smaller problem.",
           needed * 1e-9, present * 1e-9);
  }
}

harness::Setup make_setup(const Flags& flags, const Job& job, std::int64_t m) {
  if (job.problem.form != Form::groups || flags.group_sizes.empty()) require_memory(job, m);
  harness::Setup setup{.seed = flags.seed, .m = m};
  if (!job.batch.empty()) setup.batch = job.batch.front();
  if (!flags.group_sizes.empty()) add_group_sizes(flags.group_sizes, job.problem, setup);
  for (const auto& [role, input] : job.inputs) {
    setup.values[role] = values_of(job.problem, role, input);
  }
  return setup;
}

}  // namespace gemmsmith::cli
