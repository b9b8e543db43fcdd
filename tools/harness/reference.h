// The result that a launch should give, in plain FP64.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "harness/workload.h"

namespace gemmsmith::harness {

struct Expected {
  double value = 0;
  /// The most that a right kernel's sums and its rounding to D's type may add or take away.
  double bound = 0;
};

/// Some rows of one product, by a run of its columns.
struct Patch {
  std::span<const Row> rows{};
  std::int64_t first_column = 0, columns = 0;
};

/// Row after row.
std::vector<Expected> reference(const Workload& workload, const Patch& patch);

}  // namespace gemmsmith::harness
