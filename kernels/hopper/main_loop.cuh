// What the two main loops share. Each defines
//     main_loop(sums, consumer, ring, work, meanwhile)
// and calls `meanwhile()` once a step, while the tensor cores are busy.
#pragma once

#include "hopper/fragment.cuh"
#include "hopper/producer.cuh"

namespace gemmsmith::hopper {

/// Lets the tensor cores see what threads have written to a full stage.
DEVICE void publish_stage() {
  if constexpr (kThreadsMayLoad<A> || kThreadsMayLoad<B>) fence_async_proxy();
}

/// Hands back a tile's stages unread.
DEVICE void skip_tile(Ring& ring, int steps) {
#pragma unroll 1
  for (int stage = 0; stage < steps + kInputStages; ++stage) {
    ring.wait_until_full();
    ring.release_together();
    kInputStages > 0 && stage >= steps ? ring.advance_stage() : ring.advance();
  }
}

template <int kUsed>
DEVICE void multiply_slab(Partial (&sums)[4 * kQuads], const Consumer& self, const Ring& ring,
                          int chunk, int slab, bool add, int first_quad = 0) {
  const int right = kMakesA ? chunk * 8 : (chunk * kChunkBytes + Right::kAt) / 16 + first_quad * 64;
  multiply<kUsed>(sums, ring, (chunk * kChunkBytes + Left::kAt) / 16 + slab * 512 + self.slab_units,
                  right, add);
}

}  // namespace gemmsmith::hopper
