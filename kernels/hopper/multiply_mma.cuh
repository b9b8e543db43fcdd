// Multiplies one slab by one chunk with `mma.sync`, for a Left that is decoded and a narrow Right.
//
// Here threads read both sides, so they are free to pair up the elements of K in any order, and
// load 16 bytes at a time. Nor does a warp stall on its multiplies, as it does on a narrow `wgmma`
// from registers. The sums lie as that instruction's do.
#pragma once

#include "hopper/decode.cuh"
#include "hopper/synchronous.cuh"

namespace gemmsmith::hopper {

#define MMA(Type, type)                                                      \
  DEVICE void mma(Type, float(&d)[4], const u32(&a)[4], const u32* b) {      \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type               \
        ".f32 "                                                              \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                     \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
MMA(Bf16, "bf16")
MMA(F16, "f16")

/// `left` and `right` are offsets within the ring's stage, in units of 16 bytes.
template <int kUsed>
DEVICE void multiply(float (&sums)[4 * kQuads], const Ring& ring, int left, int right, bool add) {
  const auto load = [&](int units, int row, int unit) {
    return *shared_at<Words<4>>(ring.stage_at() + units * 16 + swizzled(row, unit));
  };
  const int row = lane() / 4, left_row = threadIdx.x / 32 % 4 * 16 + row;
#pragma unroll
  for (float& sum : sums) sum = add ? sum : 0;
#pragma unroll
  for (int turn = 0; turn < 2; ++turn) {
    // A row's four lanes take these 16 elements each, which keeps both sides free of bank
    // conflicts.
    const int unit = (lane() % 4 * 2 + lane() % 4 / 2) ^ turn;
    const Words<4> rows[] = {load(left, left_row, unit), load(left + 64, left_row, unit)};
    u32 slices[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) slices[i / 4][i % 4] = decode({rows[i % 2].of[i / 4], i / 2 % 2});
#pragma unroll
    for (int quad = 0; quad < kUsed; ++quad) {
      const int box = right + unit / 4 * Right::kRows * 8 + quad * 64;
      const Words<4> tokens[] = {load(box, row, unit % 4 * 2), load(box, row, unit % 4 * 2 + 1)};
      float partial[4] = {};  // Each turn has its own, so that they need not wait for each other.
#pragma unroll
      for (int i = 0; i < 4; ++i)
        mma(Right::Type{}, partial, slices[i], tokens[i / 2].of + i % 2 * 2);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * quad + i] += partial[i];
    }
  }
}

}  // namespace gemmsmith::hopper
