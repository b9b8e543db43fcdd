// The norm of one row on a CPU, as LLVM IR.
#pragma once

#include <cstdint>
#include <string>

#include "gemmsmith/norm.h"
#include "plan/cpu/machine.h"

namespace gemmsmith::cpu {

/// Writes all of `sum` before any of `y`. It does not touch what the problem lacks.
using NormalizeRow = void(const void* x, const void* residual, const void* second_residual,
                          const void* weight, const void* bias, void* y, void* sum, std::int64_t k,
                          float eps, float weight_offset);

/// Defines that as `normalize`, for every k. Where the problem has scales, its `y` is f32.
std::string emit_norm(const Isa& isa, const NormProblem& problem);

}  // namespace gemmsmith::cpu
