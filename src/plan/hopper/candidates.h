// The kernels worth considering for a problem.
#pragma once

#include <vector>

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// False for packed weights whose A is FP8, or whose gates end within a slab.
bool takes(const Matmul& problem);

/// Legal kernels that have every field that the user set. Throws `Status::unsupported`, with the
/// reason, if there is none.
std::vector<KernelSpec> list_candidates(const Matmul& problem, const Options& options);

/// The kernel for operands of any alignment. It is the same for all sizes.
KernelSpec generic_kernel(const Matmul& problem);

}  // namespace gemmsmith::hopper
