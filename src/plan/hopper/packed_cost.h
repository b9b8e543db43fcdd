// The cost of a kernel for packed weights.
#pragma once

#include "plan/hopper/few_rows.h"

namespace gemmsmith::hopper {

/// What one tile of weights takes of its multiprocessor, by that many `rows` of A.
double tile_time(const Matmul& problem, double rows, const Coefficients& c);

/// `steps` are those of one block's tile.
Bounds packed_bounds(const Matmul& problem, const KernelSpec& spec, const Grid& grid, double steps,
                     const Overheads& overheads, const Coefficients& c);

}  // namespace gemmsmith::hopper
