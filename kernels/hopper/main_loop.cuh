// What the two main loops share. Each defines
//     main_loop(sums, consumer, ring, steps, meanwhile)
// and calls `meanwhile()` once a step, while the tensor cores are busy.
#pragma once

#include "hopper/fragment.cuh"
#include "hopper/producer.cuh"

namespace gemmsmith::hopper {

DEVICE void acquire_stage(const Ring& ring) {
  ring.wait_until_full();
  if constexpr (kThreadsMayLoad<A> || kThreadsMayLoad<B>) fence_async_proxy();
}

DEVICE void multiply_slab(Partial (&sums)[4 * kQuads], const Consumer& self, const Ring& ring,
                          int chunk, int slab, bool add) {
  multiply(sums, ring.tile_at<Left>(chunk) + self.slab_row(slab) * 128, ring.tile_at<Right>(chunk),
           add);
}

}  // namespace gemmsmith::hopper
