// What the cost of experts differs in. Their tiles are many and short, and each has its own B.
#pragma once

#include "plan/hopper/few_rows.h"

namespace gemmsmith::hopper {

/// `steps` are those of one block's tile.
Bounds packed_expert_bounds(const Matmul& problem, const KernelSpec& spec, const Grid& grid,
                            double steps, const Coefficients& c);

/// For other weights: the share by which memory slows, with that many `chunks_ahead` on their way.
double expert_stalls(const KernelSpec& spec, const Grid& grid, double chunks_ahead,
                     const Coefficients& c);

}  // namespace gemmsmith::hopper
