// Shows what it costs that a range of M shares a few kernels, on the layers in files of timings.
// The limits in src/plan/gpu/ranges.cpp are set from this.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "fit/timings.h"
#include "gemmsmith/error.h"
#include "plan/hopper/plan.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::fit {
namespace {

struct Sharing {
  int kernels = 0;
  /// For many M: the estimate for the range's kernel over the least for any.
  std::vector<double> ratios;
};

Sharing sharing_of(const Sweep& sweep) {
  constexpr std::int64_t kRows = 16384;
  Matmul problem = sweep.problem;
  problem.m = up_to(kRows);
  const hopper::Family family{hopper::architectures().front(), sweep.options, sweep.card};
  const hopper::Plan plan = gpu::make_plan(family, problem);
  const std::vector<hopper::KernelSpec> candidates = family.candidates(problem);
  std::vector<hopper::CostModel> models;
  models.reserve(candidates.size());
  for (const auto& spec : candidates) models.push_back(family.model(problem, spec));

  Sharing sharing{static_cast<int>(plan.kernels.size()), {}};
  for (std::int64_t m = 8; m <= kRows; m += 1 + m / 23) {
    const auto time = [&](const hopper::CostModel& model) { return model.at(m).microseconds; };
    sharing.ratios.push_back(time(family.model(problem, plan.kernels[plan.kernel_for(m)])) /
                             time(*std::ranges::min_element(models, {}, time)));
  }
  return sharing;
}

void report(const char* file) {
  std::vector<Sweep> sweeps = read_timings(file);
  std::erase_if(sweeps, [](const Sweep& x) { return !x.held_out || !is_layer(x.problem); });
  if (sweeps.empty()) {
    fail(Status::invalid_argument, "{} holds out no layer. Name a file that does, as dense.json.",
         file);
  }
  std::vector<Sharing> layers(sweeps.size());
  run_in_parallel(sweeps.size(), [&](std::size_t i) { layers[i] = sharing_of(sweeps[i]); });

  double kernels = 0;
  std::vector<double> losses;
  for (const Sharing& layer : layers) {
    kernels += layer.kernels;
    for (const double ratio : layer.ratios) losses.push_back(100 * (ratio - 1));
  }
  std::ranges::sort(losses);
  const double count = std::ssize(losses);
  fmt::print(
      "{}: {:.1f} kernels a layer lose {:.2f}% on average, {:.1f}% at one M in a hundred, "
      "and {:.1f}% at worst\n",
      file, kernels / std::ssize(layers), std::reduce(losses.begin(), losses.end()) / count,
      losses[losses.size() * 99 / 100], losses.back());
}

}  // namespace
}  // namespace gemmsmith::fit

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    std::fputs("Usage: gemmsmith_sharing TIMINGS..., which tools/fit/refit.py wrote.\n", stderr);
    return 2;
  }
  try {
    for (const char* file : std::span(argv + 1, argv + argc)) gemmsmith::fit::report(file);
  } catch (const gemmsmith::Error& error) {
    fmt::print(stderr, "gemmsmith_sharing: {}\n", error.what());
    return 1;
  }
}
