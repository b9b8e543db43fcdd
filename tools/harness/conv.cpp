#include "harness/conv.h"

#include <functional>
#include <numeric>
#include <utility>

#include "harness/kinds.h"

namespace gemmsmith::harness {
namespace {

constexpr int kWorkspaceAlignment = 16;
// Up to this many terms of normal data, the bound of an FP32 sum is under 1% of its usual size.
constexpr std::int64_t kShortSum = 2048;

std::int64_t product(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies{});
}

bool is_activation(Slot input) { return input == ConvRole::x || input == ConvRole::dy; }

}  // namespace

std::vector<std::int64_t> shape_of(const ConvProblem& p, Slot role, std::int64_t batch) {
  if (role == ConvRole::bias || role == ConvRole::dbias) return {p.out_channels};
  if (role == ConvRole::weight || role == ConvRole::dweight) {
    std::vector shape{p.out_channels, p.in_channels};
    if (p.transposed) std::swap(shape[0], shape[1]);
    shape.insert(shape.end(), p.kernel.begin(), p.kernel.end());
    if (p.weight_channels_last) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return shape;
  }
  const bool in = role == ConvRole::x || role == ConvRole::dx;
  std::vector shape = in ? p.size : output_size(p);
  shape.insert(p.channels_last ? shape.end() : shape.begin(), in ? p.in_channels : p.out_channels);
  shape.insert(shape.begin(), batch);
  return shape;
}

ConvProblem mirrored(ConvProblem problem) {
  problem.size = output_size(problem);
  std::swap(problem.in_channels, problem.out_channels);
  problem.transposed = !problem.transposed;
  return problem;
}

Setup complete(const ConvProblem& problem, Setup setup) {
  const std::int64_t batch = setup.batch.value_or(problem.batch.max);
  const std::int64_t terms = product(output_size(problem)) * batch;
  const bool given = setup.values.contains(ConvRole::x) || setup.values.contains(ConvRole::dy);
  setup.batch = batch;
  if (setup.period == 0 || setup.period > batch) setup.period = batch;
  if (!setup.whole_numbers) setup.whole_numbers = problem.gradients && !given && terms > kShortSum;
  return setup;
}

Placement place(const ConvProblem& problem, const Setup& setup, Slot slot) {
  Placement placement =
      place_dense(setup, slot, problem.type, shape_of(problem, slot, setup.batch.value()));
  if (is_activation(slot) && setup.period < setup.batch) placement.period = setup.period;
  return placement;
}

Drawing drawing(const ConvProblem& problem, const Workload& workload, Slot slot) {
  const bool whole = is_activation(slot) && workload.setup().whole_numbers.value();
  return {input_poison(problem.type),
          std::bind_front(whole ? fill_whole : fill_normal, problem.type)};
}

// If any tensor is misaligned, the workspace too has only the alignment that it needs.
Junk junk(const ConvProblem& /*problem*/, const Setup& setup) {
  return {kOutputPoison, setup.misalign.empty() ? 0 : kWorkspaceAlignment};
}

std::vector<Pass> passes(const ConvProblem& problem, const Workload& workload) {
  using R = ConvRole;
  const auto elements = [&](Slot role) {
    return static_cast<double>(product(shape_of(problem, role, workload.setup().batch.value())));
  };
  const double patches = problem.transposed
                             ? elements(R::x) / static_cast<double>(problem.in_channels)
                             : elements(R::y) / static_cast<double>(problem.out_channels);
  const double operations = 2 * patches * elements(R::weight);
  std::vector<Pass> all{{R::y, {R::y, R::x, R::weight}, operations}};
  if (problem.bias) all[0].tensors.push_back(R::bias);
  if (problem.gradients) {
    all.push_back({R::dx, {R::dx, R::dy, R::weight}, operations});
    all.push_back({R::dweight, {R::dweight, R::dy, R::x}, operations});
    if (problem.bias) all.push_back({R::dbias, {R::dbias, R::dy}, elements(R::dy)});
  }
  for (Pass& pass : all) {
    for (const Slot role : pass.tensors) pass.bytes += elements(role) * size_of(problem.type);
  }
  return all;
}

}  // namespace gemmsmith::harness
