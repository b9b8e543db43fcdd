// The way from a sum to a result.
#pragma once

#include "gpu/params.h"

namespace gemmsmith::gpu {

template <bool kScalars>
DEVICE Sum scaled(Sum sum) {
  return sum;
}
template <bool kScalars>
DEVICE float scaled(float sum, float b) {
  return __fmul_rn(sum, b);
}
/// Two scalars have one product for all sums.
template <bool kScalars>
DEVICE float scaled(float sum, float a, float b) {
  return kScalars ? __fmul_rn(sum, __fmul_rn(a, b)) : __fmul_rn(__fmul_rn(sum, a), b);
}

/// `product(0)` is the scaled sum, or the gate of a pair whose up is `product(1)`.
DEVICE auto apply_formula(const Params& p, auto product, auto... values) {
  if constexpr (B::kGated) {
    return formula(p, product(0), product(1), values...);
  } else {
    return formula(p, product(0), values...);
  }
}

}  // namespace gemmsmith::gpu
