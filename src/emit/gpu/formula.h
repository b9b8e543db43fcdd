// An epilogue as a function of device code, for every GPU.
#pragma once

#include <string>

#include "core/operand.h"

namespace gemmsmith {

/// Defines `formula(p, acc, ...)` or `formula(p, gate, up, ...)`, whose further arguments are the
/// values of C, the bias and the named operands, as far as the problem has them. It calls the
/// functions of `op::`. Nothing in it is the user's text.
std::string formula_function(const Matmul& problem);

}  // namespace gemmsmith
