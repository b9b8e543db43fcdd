// Judges the cost model against timings, and fits its coefficients to them.
#pragma once

#include <span>
#include <vector>

#include "fit/timings.h"
#include "plan/hopper/coefficients.h"

namespace gemmsmith::fit {

using hopper::Coefficient;
using hopper::Coefficients;

struct Score {
  /// The share by which the planner's choice is slower than the fastest timed schedule: as a
  /// geometric mean over the problems, and at most.
  double loss = 0, worst_loss = 0;
  /// The problems whose choice was not timed. There the loss is that of the next choice that was.
  int problems = 0, untimed = 0;
};

Score score(std::span<const Sweep> sweeps, const Coefficients& coefficients);

/// Those of the sweeps' kinds that make a difference to the ones that are not held out.
std::vector<Coefficient> coefficients_of(std::span<const Sweep> sweeps);

/// The best near to `start`, by the sweeps that are not held out.
Coefficients improve(std::span<const Sweep> sweeps, const Coefficients& start, int steps);

/// The times and shares among `coefficients_of` without which, taken one at a time, the
/// planner loses no more: neither on the sweeps that are held out, nor on the others.
std::vector<Coefficient> idle_terms(std::span<const Sweep> sweeps,
                                    const Coefficients& coefficients);

/// Gives those that are `changed` their `values`, in a `file` like coefficients.def.
void rewrite(const std::filesystem::path& file, std::span<const Coefficient> changed,
             const Coefficients& values);

}  // namespace gemmsmith::fit
