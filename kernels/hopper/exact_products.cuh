// Products of FP32 by plain FMA. They keep `wgmma`'s layout of sums, so the rest of the kernel
// cannot tell.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

static_assert(A::kBits == 32 && B::kBits == 32 && kScratch == 0);

/// Of a slab's rows, the first that the thread has sums for.
DEVICE int first_row_in_slab() { return threadIdx.x / 32 % 4 * 16 + lane() / 4; }

/// Adds a chunk's products to `kCount` quads, by FMA. `left` and `right` are offsets in bytes.
template <int kCount>
DEVICE void add_products(float* sums, int left, int right) {
#pragma unroll 1
  for (int unit = 0; unit < 8; ++unit) {
    const float4* xs = shared_at<float4>(left + swizzled(first_row_in_slab(), unit));
#pragma unroll
    for (int next = 0; next < 2; ++next) {
      const float4* ys = shared_at<float4>(right + swizzled(lane() % 4 * 2 + next, unit));
#pragma unroll
      for (int i = 0; i < 2 * kCount; ++i) {
        const float4 x = xs[i % 2 * 64], y = ys[i / 2 * 64];  // 8 rows are 64 units.
        float& sum = sums[2 * i + next];
        sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
      }
    }
  }
}

}  // namespace gemmsmith::hopper
