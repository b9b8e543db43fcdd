// Turns two of Left's 8-bit elements into a word of Right's 16-bit type. Every value arrives
// exactly, NaN and infinity included.
#pragma once

#include "hopper/work.cuh"

namespace gemmsmith::hopper {

/// Two bytes that are one `half` of a word. Instructions can pick it for nothing.
struct BytePair {
  u32 word;
  int half;

  DEVICE u16 bits() const {
    u16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(word));
    return halves[half];
  }
  /// The bits of `mask` of each byte, in a half of its own, with those of `flips` inverted.
  DEVICE u32 spread(u32 mask, u32 flips) const {
    u32 both = __byte_perm(word, 0, half ? 0x3322 : 0x1100);
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(both) : "r"(mask * 0x10001), "r"(flips * 0x10001));
    return both;
  }
};

#define TO_F16(Type, form)                                                  \
  DEVICE u32 decode(BytePair pair, Type, F16) {                             \
    u32 halves;                                                             \
    asm("cvt.rn.f16x2." form " %0, %1;" : "=r"(halves) : "h"(pair.bits())); \
    return halves;                                                          \
  }
TO_F16(E4m3, "e4m3x2")
TO_F16(E5m2, "e5m2x2")

/// FP8 has so few digits that the upper half of its FP32 loses none.
DEVICE u32 decode(BytePair pair, auto fp8, Bf16) {
  const u32 halves = decode(pair, fp8, F16{});
  const float low = widen(F16{u16(halves)}), high = widen(F16{u16(halves >> 16)});
  return __byte_perm(to_bits(low), to_bits(high), 0x7632);
}

/// The f16 whose bytes are 0x64 and `x ^ 0x80` is 1152 + x.
DEVICE u32 decode(BytePair pair, Int8, F16) {
  u32 halves = pair.spread(0xff, 0x6480);
  asm("sub.f16x2 %0, %0, %1;" : "+r"(halves) : "r"(0x64806480));
  return halves;
}

/// Below 0x43, the low seven bits of `x` give 128 more than they are, and its sign 128 or 256.
DEVICE u32 decode(BytePair pair, Int8, Bf16) {
  u32 halves = pair.spread(0x7f, 0x4300);
  asm("sub.bf16x2 %0, %0, %1;" : "+r"(halves) : "r"(pair.spread(0x80, 0x4300)));
  return halves;
}

template <class Side = Left>
DEVICE u32 decode(BytePair pair) {
  static_assert(Side::kBits == 8 && Right::kBits == 16 && !Side::kMnMajor);
  return decode(pair, typename Side::Type{}, Right::Type{});
}

}  // namespace gemmsmith::hopper
