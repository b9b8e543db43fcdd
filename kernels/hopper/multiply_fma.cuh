// Multiplies one slab by one chunk with exact FP32 products, which the tensor cores lack.
// It keeps their layout of sums, so the rest of the kernel cannot tell.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

static_assert(A::kBits == 32 && B::kBits == 32 && kScratch == 0);

DEVICE void begin_multiplies() {}
DEVICE void commit_multiplies() {}

/// Threads have read the stage, and one lane then releases it for its whole warp.
template <int kPending>
DEVICE void wait_for_multiplies() {
  fence_async_proxy();
  __syncwarp();
}

template <int kUsed>
DEVICE void multiply(float (&sums)[4 * kQuads], const Ring& ring, int left, int right, bool add) {
  left = ring.stage_at() + left * 16;
  right = ring.stage_at() + right * 16;
#pragma unroll
  for (float& sum : sums) sum = add ? sum : 0;
  const int left_row = threadIdx.x / 32 % 4 * 16 + lane() / 4;
#pragma unroll 1
  for (int unit = 0; unit < 8; ++unit) {
    const float4* xs = shared_at<float4>(left + swizzled(left_row, unit));
#pragma unroll
    for (int next = 0; next < 2; ++next) {
      const float4* ys = shared_at<float4>(right + swizzled(lane() % 4 * 2 + next, unit));
#pragma unroll
      for (int i = 0; i < 2 * kUsed; ++i) {
        const float4 x = xs[i % 2 * 64], y = ys[i / 2 * 64];  // 8 rows are 64 units.
        float& sum = sums[2 * i + next];
        sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
      }
    }
  }
}

}  // namespace gemmsmith::hopper
