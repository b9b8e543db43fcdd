// A layer of experts in FP64, with a bound on how far a right one may be from it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "harness/rows.h"

namespace gemmsmith::harness {

/// One token's ids and weights, which its routing must give.
struct Picks {
  std::vector<Expected> ids, weights;
};
Picks expected_picks(const Workload& workload, std::int64_t token);

/// One token's y, for these ids and weights.
std::vector<Expected> expected_y(const Workload& workload, std::int64_t token,
                                 std::span<const double> ids, std::span<const double> weights);

/// The sizes, types and layout of the product by `MoeRole::up` or `MoeRole::down`.
Problem product_by(const MoeProblem& problem, Slot weights);

}  // namespace gemmsmith::harness
