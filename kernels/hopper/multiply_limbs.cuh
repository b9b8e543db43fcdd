// Multiplies one slab by one chunk of FP32 on the tensor cores. Each value is the exact sum of
// three limbs of bf16. Of two values' nine products, the three smallest come to less than half of
// FP32's last digit, and are left out.
#pragma once

#include "gpu/elements.cuh"
#include "hopper/exact_products.cuh"
#include "hopper/mma_sync.cuh"

namespace gemmsmith::hopper {

constexpr int kHigh = 0, kMiddle = 1, kLow = 2;
/// From the rows of Right in one quad to those in the next.
constexpr int kQuadBytes = 8 * 128;
/// No branch lies between these, so one is split while another multiplies.
constexpr int kQuadsAtOnce = 16;

DEVICE bool is_finite(float x) { return x - x == 0; }

/// A thread's eight values of a row. Any eight will do, as both sides take the same.
class Limbs {
 public:
  DEVICE Limbs(int at, int row) {
    const float4 x = *shared_at<float4>(at + swizzled(row, lane() % 4 * 2));
    const float4 y = *shared_at<float4>(at + swizzled(row, lane() % 4 * 2 + 1));
    const u32 rest =
        split(0, x.x, x.y) | split(1, x.z, x.w) | split(2, y.x, y.y) | split(3, y.z, y.w);
    // Three limbs cannot hold an infinity, or the last digits of a tiny value. All sums of such a
    // row become NaN, which has them worked out again.
    if ((rest & 0xffff) != 0) pairs_[kLow][0] = ~0u;
  }

  /// The two words that go into one multiply.
  DEVICE const u32* words(int limb, int slice) const { return &pairs_[limb][2 * slice]; }

 private:
  /// Returns bits whose low half is what the limbs leave over.
  DEVICE u32 split(int i, float x, float y) {
#pragma unroll
    for (int limb = kHigh; limb < kLow; ++limb) {
      const u32 pair = pairs_[limb][i] = round_pair(Bf16{}, x, y);
      x -= element_of<Bf16>(&pair, 0);
      y -= element_of<Bf16>(&pair, 1);
    }
    pairs_[kLow][i] = __byte_perm(to_bits(x), to_bits(y), 0x7632);
    return to_bits(x) | to_bits(y);
  }

  u32 pairs_[3][4];
};

/// The tensor core truncates its sums, so the small terms come first. Their order is the same
/// whichever side A is on.
DEVICE float4 sum_of_limbs(const Limbs (&left)[2], const Limbs& right) {
  float4 sum{};
  const auto add = [&](int of_a, int of_b) INLINED {
#pragma unroll
    for (int slice = 0; slice < 2; ++slice) {
      const u32* upper = left[0].words(kSwap ? of_b : of_a, slice);
      const u32* lower = left[1].words(kSwap ? of_b : of_a, slice);
      mma(Bf16{}, sum, {upper[0], lower[0], upper[1], lower[1]},
          right.words(kSwap ? of_a : of_b, slice));
    }
  };
  add(kLow, kHigh);
  add(kHigh, kLow);
  add(kMiddle, kMiddle);
  add(kMiddle, kHigh);
  add(kHigh, kMiddle);
  add(kHigh, kHigh);
  return sum;
}

template <int kCount>
DEVICE void add_quads(float* sums, const Limbs (&rows)[2], int left, int right) {
  float parts[4 * kCount];
  // It is finite only if all parts are. One that is not may owe its sign to a small limb.
  float witness = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float4 x = sum_of_limbs(rows, {right + i * kQuadBytes, int(lane() / 4)});
    parts[4 * i] = x.x, parts[4 * i + 1] = x.y, parts[4 * i + 2] = x.z, parts[4 * i + 3] = x.w;
    witness = fmaf(x.x, x.y, fmaf(x.z, x.w, witness));
  }
  if (__builtin_expect(__any_sync(kAllLanes, !is_finite(witness)), false)) {
#pragma unroll
    for (int quad = 0; quad < kCount; ++quad) {
      float plain[4]{}, *own = parts + 4 * quad;
      add_products<1>(plain, left, right + quad * kQuadBytes);
#pragma unroll
      for (int i = 0; i < 4; ++i) own[i] = is_finite(own[i]) ? own[i] : plain[i];
    }
  }
#pragma unroll
  for (int i = 0; i < 4 * kCount; ++i) sums[i] += parts[i];
}

template <int kUsed>
DEVICE void multiply(float (&sums)[4 * kQuads], const Ring& ring, int left, int right, bool add) {
  left = ring.stage_at() + left * 16;
  right = ring.stage_at() + right * 16;
  if (!add) {
#pragma unroll
    for (float& sum : sums) sum = 0;
  }
  const Limbs rows[2]{{left, first_row_in_slab()}, {left, first_row_in_slab() + 8}};
  constexpr int kRest = kUsed % kQuadsAtOnce, kWhole = kUsed - kRest;
#pragma unroll
  for (int i = 0; i < kWhole; i += kQuadsAtOnce) {
    add_quads<kQuadsAtOnce>(sums + 4 * i, rows, left, right + i * kQuadBytes);
  }
  if constexpr (kRest > 0) {
    add_quads<kRest>(sums + 4 * kWhole, rows, left, right + kWhole * kQuadBytes);
  }
}

}  // namespace gemmsmith::hopper
