// The types that results have in memory, and the way from FP32 to them and back.
#pragma once

#include "cuda/basics.cuh"

namespace gemmsmith {

struct Bf16 {
  u16 bits;
};
struct F16 {
  u16 bits;
};
struct E4m3 {
  static constexpr float kLargest = 448;
  u8 bits;
};
struct E5m2 {
  static constexpr float kLargest = 57344;
  u8 bits;
};
struct Int8 {
  static constexpr float kLargest = 127;
  u8 bits;
};

DEVICE float widen(float x) { return x; }
DEVICE float widen(Bf16 x) { return __uint_as_float(u32{x.bits} << 16); }
DEVICE float widen(F16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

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

/// Rounds two values to a narrower type, side by side in one register. 8-bit types saturate.
template <class T>
DEVICE u32 pack(float low, float high);

#define PACK(Type, Bits, constraint, form)                                           \
  template <>                                                                        \
  DEVICE u32 pack<Type>(float low, float high) {                                     \
    Bits bits;                                                                       \
    asm("cvt.rn." form ".f32 %0, %1, %2;" : constraint(bits) : "f"(high), "f"(low)); \
    return bits;                                                                     \
  }
PACK(Bf16, u32, "=r", "bf16x2")
PACK(F16, u32, "=r", "f16x2")
PACK(E4m3, u16, "=h", "satfinite.e4m3x2")
PACK(E5m2, u16, "=h", "satfinite.e5m2x2")

template <>
DEVICE u32 pack<Int8>(float low, float high) {
  u32 bits;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
      : "=r"(bits)
      : "r"(__float2int_rn(high)), "r"(__float2int_rn(low)));
  return bits;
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

/// The scale that maps the magnitude `largest` onto an 8-bit type's largest value. Both it and its
/// reciprocal are finite.
template <class T>
DEVICE float scale_for(float largest) {
  return fmaxf(__fdiv_rn(fminf(largest, 0x1.fffffep127f), T::kLargest), 0x1p-126f);
}

/// The largest `value` in the lanes whose numbers differ only in the bits from `kLow` to `kHigh`.
template <int kLow, int kHigh>
DEVICE float largest_in_lanes(float value) {
#pragma unroll
  for (int bit = kLow; bit <= kHigh; bit *= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, bit));
  }
  return value;
}

}  // namespace gemmsmith
