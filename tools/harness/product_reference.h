// The result that a product should give, in plain FP64.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "harness/estimate.h"
#include "harness/product.h"
#include "harness/sum.h"

namespace gemmsmith::harness {

/// Some rows of one product, by a run of D's columns.
struct Patch {
  std::span<const Row> rows{};
  std::int64_t first_column = 0, columns = 0;
};

/// The epilogue's results, row after row, before they are scaled and stored as D.
std::vector<Estimate> reference(const Workload& workload, const Patch& patch);

/// How a product, or one that is a part of `workload`, adds up on its device.
Arithmetic arithmetic_of(const Problem& product, const Workload& workload);

}  // namespace gemmsmith::harness
