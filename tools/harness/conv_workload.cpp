#include "harness/conv_workload.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "harness/random.h"
#include "util/fail.h"
#include "util/math.h"
#include "util/parallel.h"

namespace gemmsmith::harness {
namespace {

using enum ConvRole;

constexpr int kWorkspaceAlignment = 16;
// Up to this many terms of normal data, the bound of an FP32 sum is under 1% of its usual size.
constexpr std::int64_t kShortSum = 2048;

std::int64_t product(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies{});
}

ConvSetup complete(const ConvProblem& p, ConvSetup setup) {
  const std::int64_t batch = setup.batch.value_or(p.batch.max);
  const std::int64_t terms = product(output_size(p)) * batch;
  const bool given = setup.values.contains(x) || setup.values.contains(dy);
  setup.batch = batch;
  if (setup.period == 0 || setup.period > batch) setup.period = batch;
  if (!setup.whole_numbers) setup.whole_numbers = p.gradients && !given && terms > kShortSum;
  return setup;
}

Bytes random_values(Type type, ConvRole role, std::int64_t bytes, const ConvSetup& setup) {
  constexpr std::int64_t kChunk = 1 << 20;
  const bool whole = setup.whole_numbers.value() && (role == x || role == dy);
  Bytes values(bytes);
  run_in_parallel(ceil_div(bytes, kChunk), [&](std::int64_t i) {
    const Random random{setup.seed, static_cast<std::uint64_t>(role),
                        static_cast<std::uint64_t>(i)};
    const auto chunk = std::span(values).subspan(i * kChunk, std::min(kChunk, bytes - i * kChunk));
    (whole ? fill_whole : fill_normal)(type, chunk, random);
  });
  return values;
}

}  // namespace

std::string_view name(ConvRole role) {
  constexpr std::array kNames{"x", "weight", "bias", "dy", "y", "dx", "dweight", "dbias"};
  return kNames.at(static_cast<std::size_t>(role));
}

std::vector<ConvRole> inputs_of(const ConvProblem& problem) {
  std::vector roles{x, weight};
  if (problem.bias) roles.push_back(bias);
  if (problem.gradients) roles.push_back(dy);
  return roles;
}

std::vector<ConvRole> results_of(const ConvProblem& problem) {
  if (!problem.gradients) return {y};
  if (!problem.bias) return {y, dx, dweight};
  return {y, dx, dweight, dbias};
}

std::vector<std::int64_t> shape_of(const ConvProblem& p, ConvRole role, std::int64_t batch) {
  if (role == bias || role == dbias) return {p.out_channels};
  if (role == weight || role == dweight) {
    std::vector shape{p.out_channels, p.in_channels};
    if (p.transposed) std::swap(shape[0], shape[1]);
    shape.insert(shape.end(), p.kernel.begin(), p.kernel.end());
    return shape;
  }
  const bool in = role == x || role == dx;
  std::vector shape = in ? p.size : output_size(p);
  shape.insert(p.channels_last ? shape.end() : shape.begin(), in ? p.in_channels : p.out_channels);
  shape.insert(shape.begin(), batch);
  return shape;
}

std::int64_t bytes_of(const ConvProblem& problem, ConvRole role, std::int64_t batch) {
  return product(shape_of(problem, role, batch)) * size_of(problem.type);
}

ConvProblem mirrored(ConvProblem problem) {
  problem.size = output_size(problem);
  std::swap(problem.in_channels, problem.out_channels);
  problem.transposed = !problem.transposed;
  return problem;
}

ConvWorkload::ConvWorkload(Device& device, ConvProblem problem, std::size_t workspace_bytes,
                           ConvSetup setup)
    : device_(&device),
      problem_(std::move(problem)),
      setup_(complete(problem_, std::move(setup))),
      workspace_(device, round_up<std::int64_t>(workspace_bytes, 2),
                 setup_.misalign.empty() ? 0 : kWorkspaceAlignment, setup_.guard_bands) {
  for (const ConvRole role : results_of(problem_)) allocate(role);
  for (const ConvRole role : inputs_of(problem_)) {
    allocate(role);
    load(role);
  }
}

void ConvWorkload::allocate(ConvRole role) {
  const int misalign = setup_.misalign.contains(role) ? setup_.misalign.at(role) : 0;
  tensors_.try_emplace(role, *device_, bytes_of(problem_, role, batch()),
                       misalign * size_of(problem_.type), setup_.guard_bands);
}

void ConvWorkload::load(ConvRole role) {
  const std::int64_t bytes = bytes_of(problem_, role, setup_.period);
  if (!setup_.values.contains(role)) {
    setup_.values[role] = random_values(problem_.type, role, bytes, setup_);
  }
  const Bytes& values = setup_.values.at(role);
  if (std::ssize(values) != bytes) {
    reject("{} has {} bytes, but the problem takes {}.", name(role), values.size(), bytes);
  }
  const Guarded& tensor = memory(role);
  device_->upload(tensor.data(), values);
  for (std::int64_t done = bytes; done < tensor.bytes(); done *= 2) {
    device_->copy(tensor.data() + done, tensor.data(), std::min(done, tensor.bytes() - done));
  }
}

std::byte* ConvWorkload::address(ConvRole role) const {
  return tensors_.contains(role) ? memory(role).data() : nullptr;
}

ConvArgs ConvWorkload::args() const {
  return {.batch = batch(),
          .x = address(x),
          .weight = address(weight),
          .bias = address(bias),
          .y = address(y),
          .workspace = workspace_.data()};
}

ConvGradientArgs ConvWorkload::gradient_args() const {
  return {.batch = batch(),
          .x = address(x),
          .weight = address(weight),
          .dy = address(dy),
          .dx = address(dx),
          .dweight = address(dweight),
          .dbias = address(dbias),
          .workspace = workspace_.data()};
}

void ConvWorkload::reset() const {
  for (const ConvRole role : results_of(problem_)) memory(role).poison();
  workspace_.poison();
}

Bytes ConvWorkload::read(ConvRole role) const {
  Bytes bytes(memory(role).bytes());
  device_->download(bytes, memory(role).data());
  return bytes;
}

}  // namespace gemmsmith::harness
