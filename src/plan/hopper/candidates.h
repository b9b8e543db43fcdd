// The kernels worth considering for a problem.
#pragma once

#include <vector>

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// False for packed weights whose gates end within a slab, or that an FP8 A would need in FP8
/// and that are neither int4 nor MXFP4.
bool takes(const Matmul& problem);

/// Legal kernels that have every field that the user set. Throws `Status::unsupported`, with the
/// reason, if there is none.
std::vector<KernelSpec> list_candidates(const Matmul& problem, const Options& options);

/// The kernel for operands of any alignment. It is the same for all sizes.
KernelSpec generic_kernel(const Matmul& problem);

}  // namespace gemmsmith::hopper
