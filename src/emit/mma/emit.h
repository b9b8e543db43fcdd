#pragma once

#include <string_view>

#include "compile/source.h"
#include "plan/mma/spec.h"

namespace gemmsmith::mma {

/// Defines `multiply_atom`, the one matrix instruction that a kernel needs.
std::string matrix_instruction(const gpu::Architecture& architecture, const Matmul& problem);

/// The kernel's CUDA or HIP source: its constants, its one matrix instruction, its formula and its
/// entry point, around the hand-written parts that it needs.
/// With the text of its operands' `views`, it is a pass of a convolution.
Source emit(const Matmul& problem, const KernelSpec& spec, std::string_view views = {});

}  // namespace gemmsmith::mma
