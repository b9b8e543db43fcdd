#pragma once

#include <string>

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// Defines `wgmma(sums, left, right, add)`: the instruction for this kernel's types and width.
std::string wgmma_wrapper(const Matmul& problem, const KernelSpec& spec);

}  // namespace gemmsmith::hopper
