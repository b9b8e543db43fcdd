// The timings that measure.py writes, beside the planner's candidates.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/matmul.h"
#include "plan/hopper/coefficients.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::fit {

using hopper::Kind;

struct Timed {
  hopper::KernelSpec spec;
  double microseconds;
};

/// One problem, with all of its candidates.
struct Sweep {
  std::string model;
  /// It only judges a fit, and has no part in it.
  bool held_out;
  Matmul problem;
  Options options;
  Card card;
  std::vector<Timed> timed{};
  std::vector<hopper::KernelSpec> untimed{};

  [[nodiscard]] Kind kind() const {
    if (is_ragged(problem)) return Kind::experts;
    return problem.packing ? Kind::packed : is_mixed(problem) ? Kind::mixed : Kind::dense;
  }
};

/// Leaves out the schedules that are no longer candidates. Throws `Error` if the file is wrong.
std::vector<Sweep> read_timings(const std::filesystem::path& file);

}  // namespace gemmsmith::fit
