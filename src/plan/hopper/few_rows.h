// The cost of a mixed product's kernel for a few rows of A, whose warps divide K.
#pragma once

#include "plan/hopper/coefficients.h"
#include "plan/hopper/grid.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// In nanoseconds, what the chain of steps and memory would each take alone.
struct Bounds {
  double chain = 0, memory = 0;
};

/// What such a kernel pays like any other, in nanoseconds: to find its operands, to load one chunk,
/// and between two tiles.
struct Overheads {
  double lookup, loads, gap;
};

/// `steps` are those of one block's tile.
Bounds few_rows_bounds(const Matmul& problem, const KernelSpec& spec, const Grid& grid,
                       double steps, const Overheads& overheads, const Coefficients& c);

}  // namespace gemmsmith::hopper
