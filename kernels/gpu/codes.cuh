// Turns narrow numbers into pairs of 16-bit floats, exactly, on any GPU.
#pragma once

#include "gpu/elements.cuh"

namespace gemmsmith {

/// The same 16 bits in both halves of a word.
__host__ __device__ constexpr u32 twice(u32 half) { return half * 0x10001; }

/// Adding -0 leaves every product as it is.
DEVICE u32 times(auto type, u32 x, u32 y) { return fma_pairs(type, x, y, twice(0x8000)); }

/// Bytes 1 and 3 of a word as two f16.
DEVICE u32 to_halves(E5m2, u32 word) { return word & 0xff00ff00; }
DEVICE u32 to_halves(E4m3, u32 word) {
  // Moved down a bit, a magnitude is right but for a factor of 256. Only NaN's carries out, and the
  // carry completes the exponent of a NaN.
  const u32 magnitudes = word & 0x7f007f00, nans = (magnitudes + 0x01000100) & 0x80008000;
  return times(F16{}, (word & 0x80008000) | (magnitudes | nans) >> 1, twice(0x5c00));
}
/// The f16 whose bytes are 0x64 and `x ^ 0x80` is 1152 + x.
DEVICE u32 to_halves(Int8, u32 word) {
  return fma_pairs(F16{}, (word >> 8 & twice(0xff)) ^ twice(0x6480), twice(0x3c00), twice(0xe480));
}

DEVICE float widen(E4m3 x) { return widen(F16{u16(to_halves(x, u32{x.bits} << 8))}); }
DEVICE float widen(E8m0 x) {
  const float power = __uint_as_float(max(x.bits << 23, 1 << 22));
  return fmaf(power, 0, power);  // Infinity becomes NaN.
}

/// The low two bytes of a word.
DEVICE u32 decode_bytes(auto code, F16, u32 word) {
  return to_halves(code, __byte_perm(word, 0, 0x1404));
}
/// A byte has so few digits that the upper half of its FP32 loses none.
DEVICE u32 decode_bytes(auto code, Bf16, u32 word) {
  const u32 halves = decode_bytes(code, F16{}, word);
  const float low = widen(F16{u16(halves)}), high = widen(F16{u16(halves >> 16)});
  return __byte_perm(to_bits(low), to_bits(high), 0x7632);
}

/// The bits of 1, and of the number whose last place is worth 1.
template <class T>
struct Constants;
template <>
struct Constants<F16> {
  static constexpr u32 kOne = 0x3c00, kUnits = 0x6400;
};
template <>
struct Constants<Bf16> {
  static constexpr u32 kOne = 0x3f80, kUnits = 0x4300;
};

/// What `decode_nibbles` adds to an int4 with this zero point.
template <class T>
DEVICE u32 offset_for(T, u32 zero) {
  return twice(0x8000 | Constants<T>::kUnits | zero);
}

/// The nibble, in each half of a word, that holds this one of its four pairs.
DEVICE int nibble_of(int pair) { return pair % 2 * 2 + pair / 2; }

/// Nibbles `i` and `i` + 4 of a word.
template <class T>
DEVICE u32 decode_nibbles(Int4, T type, u32 word, int i, u32 offset) {
  const u32 biased = mask_and_set(word >> 4 * i, twice(15), twice(Constants<T>::kUnits));
  return fma_pairs(type, biased, twice(Constants<T>::kOne), offset);
}

// With its bits as those of a subnormal, an FP4 is too small by 2^14 in f16, and by 2^126 in bf16.
DEVICE u32 decode_nibbles(E2m1, F16 type, u32 word, int i, u32) {
  const u32 top = word << (12 - 4 * i);
  return times(type, (top & twice(0x8000)) | (top & twice(0x7000)) >> 3, twice(0x7400));
}
DEVICE u32 as_tiny_bf16(u32 word, int i) {
  // One choice of bits parts the signs from the magnitudes, for both nibbles of a byte.
  const u32 signs = i < 2 ? word << 8 : word, magnitudes = i < 2 ? word << 2 : word >> 6;
  const u32 both = choose_bits(twice(0x01dc), magnitudes, signs);
  return (i % 2 ? both : both << 4) & twice(0x81c0);
}
DEVICE u32 decode_nibbles(E2m1, Bf16 type, u32 word, int i, u32) {
  return times(type, as_tiny_bf16(word, i), twice(0x7e80));
}

template <int kBytes>
struct UnitOf {
  using Type = u32;
};
template <>
struct UnitOf<2> {
  using Type = u16;
};
template <>
struct UnitOf<1> {
  using Type = u8;
};

/// One row's scales or zero points in a tile. One instruction loads them, into few registers.
template <class T, int kGroups, int kBytes = kGroups * sizeof(T)>
struct alignas(kBytes) Record {
  using Unit = typename UnitOf<kBytes>::Type;
  Unit units[kBytes / sizeof(Unit)];

  DEVICE T operator[](int group) const {
    constexpr int kPerUnit = sizeof(Unit) / sizeof(T);
    const u32 bits = units[group / kPerUnit] >> group % kPerUnit * 8 * sizeof(T);
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(bits);
    } else {
      return {decltype(T::bits)(bits)};
    }
  }
};

}  // namespace gemmsmith
