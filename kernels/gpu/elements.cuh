// The types that results have in memory, and the way from FP32 to them and back.
#pragma once

#include "gpu/basics.cuh"

namespace gemmsmith {

DEVICE float widen(float x) { return x; }
DEVICE float widen(Bf16 x) { return __uint_as_float(u32{x.bits} << 16); }

DEVICE u32 to_bits(Bf16 x) { return x.bits; }
DEVICE u32 to_bits(F16 x) { return x.bits; }

/// Element `i` of those that are packed into `words`, in one instruction.
template <class T>
DEVICE float element_of(const u32* words, int i) {
  return widen(T{u16(words[i / 2] >> i % 2 * 16)});
}
template <>
DEVICE float element_of<Bf16>(const u32* words, int i) {
  return __uint_as_float(i % 2 ? words[i / 2] & 0xFFFF0000 : words[i / 2] << 16);
}
template <>
DEVICE float element_of<float>(const u32* words, int i) {
  return __uint_as_float(words[i]);
}

/// Two neighbouring elements, which one instruction loads or stores.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T low, high;
};

/// Rounds to the nearest FP8 value, and saturates.
template <class T>
DEVICE u32 round_to(T, float x) {
  constexpr u32 kDropped = 23 - T::kMantissa, kSteps = 1 << (T::kBias - 1);
  const float magnitude = fminf(fabsf(x), T::kLargest);
  const u32 bits = __float_as_uint(magnitude) - ((127 - T::kBias) << 23);
  const u32 code = magnitude < 1.f / kSteps
                       ? __float2int_rn(magnitude * (kSteps << T::kMantissa))
                       : (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  const u32 with_sign = code | (__float_as_uint(x) >> 24 & 0x80);
  // In FNUZ, NaN has taken the place of -0.
  return x != x ? T::kNan : with_sign == T::kNan ? 0 : with_sign;
}

/// Rounds two values to a narrower type, side by side in one register. 8-bit types saturate.
template <class T>
DEVICE u32 pack(float low, float high) {
  if constexpr (requires { round_pair(T{}, low, high); }) {
    return round_pair(T{}, low, high);
  } else {
    return round_to(T{}, low) | round_to(T{}, high) << 8 * sizeof(T);
  }
}

template <class T, class Result>
DEVICE Pair<T> narrow(Result low, Result high) {
  if constexpr (sizeof(T) < 4) {
    using Bits = decltype(T::bits);
    const u32 bits = pack<T>(low, high);
    return {{Bits(bits)}, {Bits(bits >> 8 * sizeof(T))}};
  } else {
    return {low, high};
  }
}

/// The larger of `largest` and the magnitude of `x`, for the scale of an 8-bit type. FP8 keeps a
/// NaN in its element. int8 cannot, so there it goes into the scale.
template <class T>
DEVICE float cover(T, float largest, float x) {
  return fmaxf(largest, fabsf(x));
}
DEVICE float cover(Int8, float largest, float x) { return larger_magnitude(largest, fabsf(x)); }

/// The scale that maps the magnitude `largest` onto an 8-bit type's largest value. If `largest` is
/// finite, so are the scale and its reciprocal. If not, it is its own scale.
template <class T>
DEVICE float scale_for(float largest) {
  return larger_magnitude(__fdiv_rn(largest, T::kLargest), 0x1p-126f);
}

/// The largest magnitude in the lanes whose numbers differ only in the bits from `kLow` to `kHigh`.
template <int kLow, int kHigh>
DEVICE float largest_in_lanes(float value) {
#pragma unroll
  for (int bit = kLow; bit <= kHigh; bit *= 2) {
    value = larger_magnitude(value, from_other_lane(value, bit));
  }
  return value;
}

}  // namespace gemmsmith
