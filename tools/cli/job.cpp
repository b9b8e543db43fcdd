#include "cli/job.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cli/fact.h"
#include "cli/fields.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

using Dimension = TensorInfo::Dimension;
using Picked = TensorInfo::Picked;

// Those of one product, outermost first.
std::vector<Dimension> stored_dimensions(const TensorInfo& tensor) {
  std::vector<Dimension> all(tensor.shape().begin() + tensor.batch_rank, tensor.shape().end());
  // The strides of a tensor with no elements may tell nothing.
  if (std::ranges::count(all, 0, &Dimension::stride) > 0) return all;
  std::ranges::stable_sort(all, std::greater{},
                           [](const Dimension& x) { return std::pair(x.stride, x.size != 1); });
  return all;
}

TensorInfo tensor_for(const TensorFile& file, const Signature& signature) {
  for (const TensorInfo& x : signature.tensors()) {
    const bool matches = x.name == file.tensor && (x.named || !file.named);
    if (matches && x.use == TensorInfo::Use::read && x.passing != TensorInfo::Passing::in_groups)
      return x;
  }
  reject("{} is given, but the problem reads no tensor {}. Leave it out.", file.flag, file.tensor);
}

struct Picks {
  Fact<std::int64_t> m{"m"}, batch{"the batch"};

  // A file that has another rank tells nothing, but may still fit.
  void learn(const TensorInfo& tensor, const Input& input) {
    std::vector<Dimension> all = stored_dimensions(tensor);
    all.insert(all.begin(), tensor.shape().begin(), tensor.shape().begin() + tensor.batch_rank);
    const Shape& shape = input.tensor.shape;
    for (std::size_t i = 0; shape.size() == all.size() && i < all.size(); ++i) {
      if (all[i].picked == Picked::none || all[i].stride == 0) continue;
      (all[i].picked == Picked::batch ? batch : m).learn(shape[i], input.label());
    }
  }
};

std::int64_t within(std::string_view what, std::optional<std::int64_t> size, Range range) {
  if (size && (size < range.min || size > range.max)) {
    reject("{} is {}, but the problem takes {}. Give a size within that.", what, *size,
           to_string(range));
  }
  return size.value_or(range.max);
}

template <class Kind>
void settle_launch(const Kind& problem, const Picks& picks, const Flags& flags, Job& job) {
  const std::vector<std::int64_t> listed = listed_m(flags);
  if constexpr (requires { problem.m; }) {
    if (listed.empty()) job.m = {within("m", picks.m.value(), problem.m)};
    for (const std::int64_t m : listed) job.m.push_back(within("m", m, problem.m));
  } else {
    if (!listed.empty()) reject("--m is given, but the problem has no M. Leave it out.");
    job.m = {0};
  }
  if constexpr (requires { problem.batch; }) {
    job.batch = {within("the batch", picks.batch.value(), problem.batch)};
  } else if (picks.batch.value()) {
    reject("--batch is given, but the problem has no batch. Leave it out.");
  }
  if constexpr (requires { problem.inner_batch; }) {
    if (problem.inner_batch != 1) job.batch.push_back(problem.inner_batch);
  }
}

void settle_launch(const ChainProblem& problem, const Picks& picks, const Flags& flags, Job& job) {
  settle_launch(problem.product, picks, flags, job);
}

}  // namespace

// Dimensions of size 1 may come and go, and f32 takes any float type.
void require_fit(const Job& job, const TensorInfo& tensor, const Input& input) {
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  const Shape shape = stored_shape(job, tensor);
  if (squeezed(shape) != squeezed(input.tensor.shape)) {
    reject("{} must be {} for this problem.", input.label(), to_string(shape));
  }
  if (tensor.type != f32 && input.tensor.dtype != dtype_of(tensor.type)) {
    reject("{} must be {} for this problem. Convert the file.", input.label(),
           dtype_of(tensor.type));
  }
}

Job make_job(const Flags& flags) {
  if (!flags.manifest) {
    constexpr std::array kByKind{product_job, conv_job, quantizer_job, norm_job, moe_job};
    return kByKind.at(static_cast<std::size_t>(flags.kind))(flags);
  }
  const std::vector<Request> entries = read_entries(flags);
  if (entries.size() != 1) {
    reject(
        "--manifest has {} such problems. Choose one with --entry, by its name or its number from "
        "0.",
        entries.size());
  }
  return job_for(entries.front(), flags);
}

Job job_for(const Request& request, const Flags& flags) {
  const Signature signature(request);
  Job job{signature.request()};
  Picks picks;
  if (const auto listed = listed_m(flags); !listed.empty()) picks.m.learn(listed.front(), "--m");
  picks.batch.learn(size_flag(flags, "--batch"), "--batch");
  for (const TensorFile& file : flags.files) {
    const TensorInfo tensor = tensor_for(file, signature);
    picks.learn(tensor, job.inputs[tensor.slot] = open_input(file.flag, file.argument));
  }
  std::visit([&](const auto& problem) { settle_launch(problem, picks, flags, job); },
             job.request.problem);
  for (const std::int64_t m : job.m) {
    for (const auto& [slot, input] : job.inputs)
      require_fit(job, signature.tensor(slot, job.sizes(m)), input);
  }
  return job;
}

std::vector<Request> read_entries(const Flags& flags) {
  std::vector<Request> chosen;
  for (std::size_t i = 0; const Request& request : read_manifest(flags.manifest.value())) {
    const std::string number = std::to_string(i++);
    if (flags.entry && flags.entry != request.name && flags.entry != number) continue;
    std::string& name = chosen.emplace_back(Signature(request).request()).name;
    // Reports and warnings give a name no more than a line.
    name = name.empty() ? fmt::format("problems[{}]", number) : without_controls(name, "");
  }
  if (flags.entry && chosen.empty()) {
    reject(
        "--entry is \"{}\", and the manifest has no such name or number. precompile --dry-run "
        "lists them.",
        *flags.entry);
  }
  return chosen;
}

std::optional<Input> open_tensor(const Flags& flags, std::string_view tensor) {
  for (const TensorFile& file : flags.files) {
    if (file.tensor == tensor && !file.named) return open_input(file.flag, file.argument);
  }
  return std::nullopt;
}

Shape stored_shape(const Job& job, const TensorInfo& tensor) {
  Shape shape;
  if (tensor.batch_rank > 0 || tensor.passing == TensorInfo::Passing::addresses) shape = job.batch;
  for (int i = 0; i < tensor.batch_rank; ++i) {
    if (tensor.use == TensorInfo::Use::read && tensor.dimensions[i].stride == 0) shape.at(i) = 1;
  }
  for (const Dimension& x : stored_dimensions(tensor)) shape.push_back(x.size);
  return shape;
}

}  // namespace gemmsmith::cli
