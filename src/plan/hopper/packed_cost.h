// The cost of a kernel for packed weights.
#pragma once

#include "plan/hopper/few_rows.h"

namespace gemmsmith::hopper {

/// `steps` are those of one block's tile.
Bounds packed_bounds(const Matmul& problem, const KernelSpec& spec, const Grid& grid, double steps,
                     const Overheads& overheads, const Coefficients& c);

}  // namespace gemmsmith::hopper
