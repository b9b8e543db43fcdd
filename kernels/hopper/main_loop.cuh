// What the two main loops share. Each defines
//     main_loop(sums, consumer, ring, steps, meanwhile)
// and calls `meanwhile()` once a step, while the tensor cores are busy.
#pragma once

#include "hopper/fragment.cuh"
#include "hopper/producer.cuh"

namespace gemmsmith::hopper {

DEVICE void acquire_stage(const Ring& ring, bool seen_full = false) {
  if (!seen_full) ring.wait_until_full();
  if constexpr (kThreadsMayLoad<A> || kThreadsMayLoad<B>) fence_async_proxy();
}

DEVICE void skip_steps(Ring& ring, int steps) {
#pragma unroll 1
  for (; steps > 0; --steps, ring.advance()) {
    ring.wait_until_full();
    __syncwarp();
    ring.release();
  }
}

DEVICE void multiply_slab(Partial (&sums)[4 * kQuads], const Consumer& self, const Ring& ring,
                          int chunk, int slab, bool add) {
  multiply(sums, ring, chunk * kChunkBytes + Left::kAt + self.slab_row(slab) * 128,
           chunk * kChunkBytes + Right::kAt, add);
}

}  // namespace gemmsmith::hopper
