// Multiplies one slab by one chunk of FP32, with plain FMA.
#pragma once

#include "hopper/exact_products.cuh"

namespace gemmsmith::hopper {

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
#pragma unroll
  for (float& sum : sums) sum = add ? sum : 0;
  add_products<kUsed>(sums, ring.stage_at() + left * 16, ring.stage_at() + right * 16);
}

}  // namespace gemmsmith::hopper
