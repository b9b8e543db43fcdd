// Shows what the planner loses on files of timings, and the coefficients that fit them best.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <iterator>

#include "fit/fit.h"
#include "gemmsmith/error.h"

namespace gemmsmith::fit {
namespace {

constexpr int kSteps = 40;

// A row for each model.
void print_scores(std::string_view title, std::span<const Sweep> sweeps, const Coefficients& c) {
  fmt::print("{:<28} {:>8} {:>6} {:>6} {:>8}\n", title, "problems", "loss", "worst", "untimed");
  while (!sweeps.empty()) {
    const Sweep& first = sweeps.front();
    const auto end = std::ranges::find_if(sweeps, [&](auto& x) { return x.model != first.model; });
    const Score s = score({sweeps.begin(), end}, c);
    fmt::print("  {:<26} {:>8} {:>5.1f}% {:>5.1f}% {:>8}{}\n", first.model, s.problems,
               100 * s.loss, 100 * s.worst_loss, s.untimed, first.held_out ? "  held out" : "");
    sweeps = {end, sweeps.end()};
  }
}

void report(std::span<char*> files, const char* definitions) {
  std::vector<Sweep> sweeps;
  for (const char* file : files) std::ranges::move(read_timings(file), std::back_inserter(sweeps));
  print_scores("As built", sweeps, hopper::kFitted);
  const Coefficients best = improve(sweeps, hopper::kFitted, kSteps);
  print_scores("Fitted again", sweeps, best);
  const std::vector<Coefficient> fitted = coefficients_of(sweeps), idle = idle_terms(sweeps, best);
  for (const Coefficient& each : fitted) {
    const bool is_idle = std::ranges::count(idle, each.name, &Coefficient::name) > 0;
    fmt::print("{:<28} {:>9.4g} to {:<9.4g}{}\n", each.name, hopper::kFitted.*each.value,
               best.*each.value, is_idle ? " no help" : "");
  }
  if (definitions != nullptr) rewrite(definitions, fitted, best);
}

}  // namespace
}  // namespace gemmsmith::fit

int main(int argc, char** argv) {
  const std::span arguments(argv + 1, argv + argc);
  const bool writes = !arguments.empty() && std::string_view(arguments[0]) == "--write";
  if (arguments.size() < (writes ? 3 : 1) || arguments.back()[0] == '-') {
    std::fputs(
        "Usage: gemmsmith_fit [--write COEFFICIENTS] TIMINGS...\n"
        "TIMINGS are files that tools/fit/refit.py wrote. With COEFFICIENTS, which is\n"
        "src/plan/hopper/coefficients.def, the fitted values replace that file's.\n",
        stderr);
    return 2;
  }
  try {
    gemmsmith::fit::report(arguments.subspan(writes ? 2 : 0), writes ? arguments[1] : nullptr);
  } catch (const gemmsmith::Error& error) {
    fmt::print(stderr, "gemmsmith_fit: {}\n", error.what());
    return 1;
  }
}
