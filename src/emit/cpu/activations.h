#pragma once

#include "emit/cpu/ir.h"
#include "util/expression.h"

namespace gemmsmith::cpu {

/// One operation of an epilogue on vectors of f32. With one argument, `y` is not used.
ir::Value apply(Op op, const ir::Value& x, const ir::Value& y);

}  // namespace gemmsmith::cpu
