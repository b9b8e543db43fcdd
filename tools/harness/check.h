// Comparing a launch's result with an FP64 reference, element by element.
#pragma once

#include <cstdint>
#include <string>

#include "harness/workload.h"

namespace gemmsmith::harness {

/// One element of D. `bound` is the most that a right kernel may differ from `want`.
struct Element {
  std::int64_t product = 0, row = 0, column = 0;
  double got = 0, want = 0, bound = 0;
};

/// The values that one coordinate takes among the wrong elements.
struct Spread {
  std::int64_t min = INT64_MAX, max = -1;
  /// Bit i is set if one of them is i modulo 64.
  std::uint64_t residues = 0;
};

struct Report {
  std::int64_t checked = 0, wrong = 0;
  /// Of the wrong elements: those never written, and the other NaNs.
  std::int64_t unwritten = 0, nans = 0;
  Spread products{}, rows{}, columns{};

  /// The element whose error is the largest share of its bound. A share above 1 is wrong.
  Element worst{};
  double worst_share = 0;
  /// |got - want| / |want| in the Frobenius norm, over the finite elements checked.
  double relative_error = 0;

  /// Elements written in a gap, an unused row or a guard band, and the first one's distance from
  /// D's pointer.
  std::int64_t strays = 0, first_stray = 0;
  bool workspace_overrun = false;

  [[nodiscard]] bool ok() const { return wrong == 0 && strays == 0 && !workspace_overrun; }
  /// One line.
  [[nodiscard]] std::string summary() const;
};

/// Waits for the device and checks D. If the reference would take more than `max_multiply_adds`
/// (a core does about 1e9 a second), it checks an even sample of rows, the first and the last
/// among them. Stray writes are always looked for everywhere.
Report check(const Workload& workload, double max_multiply_adds = 1e11);

}  // namespace gemmsmith::harness
