// Gives a kernel its shared memory, warps and registers. `make_spec` calls these in order.
#pragma once

#include "plan/mma/spec.h"

namespace gemmsmith::mma {

constexpr int kMaxWarps = 8, kMaxRegisters = 248;

/// Loads that pass through registers have no use for more than two.
inline int max_stages(const Architecture& architecture) { return architecture.is_amd() ? 2 : 16; }

/// Sets the stages if they are open, every offset, and `shared_bytes`.
void lay_out_shared(const Matmul& problem, KernelSpec& spec);

/// Sets the warps, the registers that they need, and the blocks that share a multiprocessor.
void assign_warps(const Matmul& problem, KernelSpec& spec);

}  // namespace gemmsmith::mma
