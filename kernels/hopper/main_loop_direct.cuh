// The main loop for sums that stay in the tensor core.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, int steps,
                      Meanwhile meanwhile) {
  Ring previous = ring;
  pin(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
    publish_stage();
    begin_multiplies();
#pragma unroll
    for (int i = 0; i < kChunks * kSlabs; ++i) {
      multiply_slab(sums[i % kSlabs], self, ring, i / kSlabs, i % kSlabs, step > 0 || i >= kSlabs);
    }
    commit_multiplies();
    if constexpr (kStepsOverlap) {
      wait_for_multiplies<1>();
      if (step > 0) previous.release();
      previous = ring;
      meanwhile();
    } else {
      meanwhile();
      wait_for_multiplies<0>();
      ring.release();
    }
  }
  if constexpr (kStepsOverlap) {
    wait_for_multiplies<0>();
    previous.release();
  }
  pin(sums);
}

}  // namespace gemmsmith::hopper
