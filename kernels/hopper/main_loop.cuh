// What the main loops share. Each defines
//     main_loop(sums, consumer, ring, work, meanwhile)
// and calls `meanwhile()` once a step, while the tensor cores are busy. With `kOpensAtOnce`, it is
// called in the first step alone.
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

}  // namespace gemmsmith::hopper
