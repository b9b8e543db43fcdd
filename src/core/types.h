// Facts about element types.
#pragma once

#include "gemmsmith/problem.h"

namespace gemmsmith {

constexpr bool is_fp8(Type type) { return type == e4m3 || type == e5m2 || type == e4m3fnuz; }

/// The type whose bits an element has in memory.
constexpr Type stored_type(Type type) { return type == tf32 ? f32 : type; }

/// The largest finite value of an 8-bit type, onto which a computed scale maps the largest element.
constexpr float largest_value(Type type) {
  return type == e4m3 ? 448.F : type == e5m2 ? 57344.F : type == e4m3fnuz ? 240.F : 127.F;
}

constexpr bool is_wide_float(Type type) { return type == f32 || type == bf16 || type == f16; }

}  // namespace gemmsmith
