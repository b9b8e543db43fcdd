// The tensor cores' older instruction, which one warp issues from its registers.
#pragma once

#include "hopper/ptx.cuh"

namespace gemmsmith::hopper {

#define MMA(Type, type)                                                      \
  DEVICE void mma(Type, float4& d, const u32(&a)[4], const u32* b) {         \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type               \
        ".f32 "                                                              \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
        : "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)                         \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
MMA(Bf16, "bf16")
MMA(F16, "f16")

}  // namespace gemmsmith::hopper
