// Facts about element types.
#pragma once

#include "gemmsmith/problem.h"

namespace gemmsmith {

/// The largest finite value of an 8-bit type, onto which a computed scale maps the largest element.
constexpr float largest_value(Type type) {
  return type == e4m3 ? 448.F : type == e5m2 ? 57344.F : type == e4m3fnuz ? 240.F : 127.F;
}

}  // namespace gemmsmith
