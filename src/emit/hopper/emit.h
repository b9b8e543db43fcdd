#pragma once

#include "compile/source.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// The kernel's CUDA source: its constants, its one matrix instruction, its epilogue and its entry
/// point, around the hand-written parts that it needs. Sizes appear only if the spec fixes them,
/// so that problems share kernels.
/// With the text of its operands' `views`, it is a pass of a convolution.
Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views = {});

}  // namespace gemmsmith::hopper
