// Arithmetic and conversions on AMD's chips. The compiler is told not to fuse what is spelt apart.
#pragma once

#include "hip/basics.cuh"

namespace gemmsmith {

DEVICE u32 __float_as_uint(float x) { return bit_cast<u32>(x); }
DEVICE float __uint_as_float(u32 x) { return bit_cast<float>(x); }
DEVICE float __fadd_rn(float x, float y) { return x + y; }
DEVICE float __fsub_rn(float x, float y) { return x - y; }
DEVICE float __fmul_rn(float x, float y) { return x * y; }
DEVICE float __fdiv_rn(float x, float y) { return x / y; }
DEVICE float __frcp_rn(float x) { return 1 / x; }
DEVICE float __fmaf_rn(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
DEVICE float fmaf(float x, float y, float z) { return __fmaf_rn(x, y, z); }
DEVICE float fabsf(float x) { return __builtin_fabsf(x); }
DEVICE float fminf(float x, float y) { return __builtin_fminf(x, y); }
DEVICE float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
DEVICE int __float2int_rn(float x) { return int(__builtin_rintf(x)); }

DEVICE float widen(F16 x) { return bit_cast<_Float16>(x); }

DEVICE u32 round_to(F16, float x) { return bit_cast<u16>(_Float16(x)); }
DEVICE u32 round_to(Bf16, float x) {
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
DEVICE u32 round_to(Int8, float x) {
  return x != x ? 0 : u8(__float2int_rn(fminf(fmaxf(x, -128), 127)));
}

/// x * y + z in each half of a word, where that is exact.
DEVICE u32 fma_pairs(F16, u32 x, u32 y, u32 z) {
  const auto half = [=](int shift) {
    const auto at = [=](u32 word) { return widen(F16{u16(word >> shift)}); };
    return round_to(F16{}, __fmaf_rn(at(x), at(y), at(z))) << shift;
  };
  return half(0) | half(16);
}
DEVICE u32 fma_pairs(Bf16, u32 x, u32 y, u32 z) {
  const auto half = [=](int shift) {
    const auto at = [=](u32 word) { return __uint_as_float(word >> shift << 16); };
    return __float_as_uint(__fmaf_rn(at(x), at(y), at(z))) >> 16 << shift;
  };
  return half(0) | half(16);
}

/// Neither is negative. A NaN is larger than all else, as its bits are.
DEVICE float larger_magnitude(float x, float y) {
  return __float_as_uint(x) > __float_as_uint(y) ? x : y;
}

DEVICE u32 choose_bits(u32 mask, u32 x, u32 y) { return (x & mask) | (y & ~mask); }
DEVICE u32 mask_and_set(u32 x, u32 mask, u32 set) { return (x & mask) | set; }

namespace op {

DEVICE float power_of_two(float x) { return __builtin_amdgcn_exp2f(x); }
DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
DEVICE float reciprocal_root(float x) { return 1 / __builtin_sqrtf(x); }
DEVICE float divide(float x, float y) { return x / y; }
DEVICE float min(float x, float y) { return __builtin_isunordered(x, y) ? x + y : fminf(x, y); }
DEVICE float max(float x, float y) { return __builtin_isunordered(x, y) ? x + y : fmaxf(x, y); }

}  // namespace op
}  // namespace gemmsmith
