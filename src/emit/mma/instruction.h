#pragma once

#include <string>

#include "core/matmul.h"
#include "plan/gpu/architecture.h"

namespace gemmsmith::mma {

/// Defines `multiply_atom`, the one matrix instruction that a kernel needs.
std::string matrix_instruction(const gpu::Architecture& architecture, const Matmul& problem);

}  // namespace gemmsmith::mma
