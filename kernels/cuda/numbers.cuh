// Arithmetic and conversions on NVIDIA's chips.
#pragma once

#include "cuda/basics.cuh"

namespace gemmsmith {

DEVICE float widen(F16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

#define ROUND_PAIR(Type, Bits, constraint, form)                                     \
  DEVICE u32 round_pair(Type, float low, float high) {                               \
    Bits bits;                                                                       \
    asm("cvt.rn." form ".f32 %0, %1, %2;" : constraint(bits) : "f"(high), "f"(low)); \
    return bits;                                                                     \
  }
ROUND_PAIR(Bf16, u32, "=r", "bf16x2")
ROUND_PAIR(F16, u32, "=r", "f16x2")
#if CHIP >= 89
ROUND_PAIR(E4m3, u16, "=h", "satfinite.e4m3x2")
ROUND_PAIR(E5m2, u16, "=h", "satfinite.e5m2x2")
#endif

DEVICE u32 round_pair(Int8, float low, float high) {
  u32 bits;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
      : "=r"(bits)
      : "r"(__float2int_rn(high)), "r"(__float2int_rn(low)));
  return bits;
}

/// x * y + z in each half of a word, with subnormals.
#define FMA_PAIRS(Type, form)                                          \
  DEVICE u32 fma_pairs(Type, u32 x, u32 y, u32 z) {                    \
    asm("fma.rn." form " %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z)); \
    return x;                                                          \
  }
FMA_PAIRS(F16, "f16x2")
FMA_PAIRS(Bf16, "bf16x2")

/// `x & mask | set`. With two constants, the compiler would take two instructions.
DEVICE u32 mask_and_set(u32 x, u32 mask, u32 set) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(set));
  return x;
}

/// Those of x where `mask` is set, and else those of y.
DEVICE u32 choose_bits(u32 mask, u32 x, u32 y) {
  asm("lop3.b32 %0, %0, %1, %2, 0xe2;" : "+r"(x) : "r"(mask), "r"(y));
  return x;
}

namespace op {

#define INSTRUCTION(name, text)         \
  DEVICE float name(float x) {          \
    asm(text ".f32 %0, %0;" : "+f"(x)); \
    return x;                           \
  }
#define INSTRUCTION_OF_TWO(name, text)               \
  DEVICE float name(float x, float y) {              \
    asm(text ".f32 %0, %0, %1;" : "+f"(x) : "f"(y)); \
    return x;                                        \
  }
INSTRUCTION(power_of_two, "ex2.approx.ftz")
INSTRUCTION(reciprocal, "rcp.approx.ftz")
INSTRUCTION(reciprocal_root, "rsqrt.approx")
INSTRUCTION_OF_TWO(divide, "div.full")
INSTRUCTION_OF_TWO(min, "min.NaN")
INSTRUCTION_OF_TWO(max, "max.NaN")

}  // namespace op

/// Neither is negative. A NaN is larger than all else.
DEVICE float larger_magnitude(float x, float y) { return op::max(x, y); }

}  // namespace gemmsmith
