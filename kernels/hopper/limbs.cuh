// FP32 for the tensor cores. Each value is the exact sum of three limbs of bf16. Of two values'
// nine products, the three smallest come to less than FP32's last digit, and are left out.
#pragma once

#include "gpu/elements.cuh"
#include "hopper/exact_products.cuh"
#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

constexpr int kHigh = 0, kMiddle = 1, kLow = 2, kLimbs = 3;

/// A lane's quarter of a row in a chunk. Both sides take K in the same order, which is not its own.
class Limbs {
 public:
  DEVICE Limbs(int chunk_at, int row) {
    const float4 x = *shared_at<float4>(chunk_at + swizzled(row, lane() % 4 * 2));
    const float4 y = *shared_at<float4>(chunk_at + swizzled(row, lane() % 4 * 2 + 1));
    const u32 rest =
        split(0, x.x, x.y) | split(1, x.z, x.w) | split(2, y.x, y.y) | split(3, y.z, y.w);
    // Three limbs cannot hold an infinity, or the last digits of a tiny value. All sums of such a
    // row become NaN, which has them worked out again.
    if ((rest & 0xffff) != 0) pairs[kLow][0] = ~0u;
  }

  u32 pairs[kLimbs][4];

 private:
  /// Returns bits whose low half is what the limbs leave over.
  DEVICE u32 split(int i, float x, float y) {
#pragma unroll
    for (int limb = kHigh; limb < kLow; ++limb) {
      const u32 pair = pairs[limb][i] = round_pair(Bf16{}, x, y);
      x -= element_of<Bf16>(&pair, 0);
      y -= element_of<Bf16>(&pair, 1);
    }
    pairs[kLow][i] = __byte_perm(to_bits(x), to_bits(y), 0x7632);
    return to_bits(x) | to_bits(y);
  }
};

/// Each limb of Right has a box in shared memory. Chunks take the two halves of its rows in turns.
DEVICE int limb_at(int limb) { return kLimbsAt + limb * Right::kRows * 128; }

/// All consumers share this.
DEVICE void split_right(int chunk_at, int half) {
  constexpr int kRowsAtOnce = 32 * kConsumers;
#pragma unroll
  for (int first = 0; first < Right::kRows; first += kRowsAtOnce) {
    const int row = first + threadIdx.x / 4;
    if (first + kRowsAtOnce > Right::kRows && row >= Right::kRows) break;
    const Limbs limbs(chunk_at, row);
#pragma unroll
    for (int i = 0; i < 4 * kLimbs; ++i) {
      const int at = limb_at(i / 4) + swizzled(row, 4 * half + i % 4) + lane() % 4 * 4;
      *shared_at<u32>(at) = limbs.pairs[i / 4][i % 4];
    }
  }
}

/// A slab's limbs stay in registers.
class LeftLimbs {
 public:
  DEVICE explicit LeftLimbs(int slab_at) {
    const Limbs rows[2]{{slab_at, first_row_in_slab()}, {slab_at, first_row_in_slab() + 8}};
#pragma unroll
    for (int i = 0; i < 8 * kLimbs; ++i) {
      u32& word = slices_[i / 8][i / 4 % 2].of[i % 4];
      word = rows[i % 2].pairs[i / 8][i % 8 / 2];
      asm volatile("" : "+r"(word));  // Or else splitting sinks among the multiplies.
    }
  }

  /// The tensor core truncates its sums, so the small terms come first. Their order is the same
  /// whichever side A is on.
  DEVICE void start_multiplies(float (&sums)[4 * kQuads], int half) const {
    constexpr int kOfA[]{kLow, kHigh, kMiddle, kMiddle, kHigh, kHigh};
    constexpr int kOfB[]{kHigh, kLow, kMiddle, kHigh, kMiddle, kHigh};
    begin_multiplies();
#pragma unroll
    for (int i = 0; i < 12; ++i) {
      const int left = (kSwap ? kOfB : kOfA)[i / 2], right = (kSwap ? kOfA : kOfB)[i / 2];
      const u64 described = describe<Right>(Ring::units_of(limb_at(right)), 2 * half + i % 2);
      wgmma<Right::kRows>(sums, slices_[left][i % 2], described, i > 0);
    }
    commit_multiplies();
  }

 private:
  Words<4> slices_[kLimbs][2];
};

}  // namespace gemmsmith::hopper
