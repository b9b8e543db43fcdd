// The main loop for sums that stay in the tensor core.
#pragma once

#include "hopper/multiply_slab.cuh"

namespace gemmsmith::hopper {

static_assert(!kBlockScaled && kScratch == 0);

/// Each warpgroup takes a tile's last steps before the next one does. The tensor cores then
/// have work during a part of each one's epilogue.
struct Stagger {
  /// With a tile no shorter than the ring, none can come round to its barrier again early.
  static DEVICE bool applies(int steps) { return kStaggeredSteps > 0 && steps >= kStages; }

  static DEVICE void before(const Consumer& self, int step, int steps) {
    if (!applies(steps) || step != steps - kStaggeredSteps) return;
    unrolled<kConsumers - 1>([&](int leader) INLINED {
      if (self.group() == leader + 1) sync_threads(kFirstBarrier + leader, 256);
    });
  }
  static DEVICE void after(const Consumer& self, int step, int steps) {
    if (!applies(steps) || step != steps - 1) return;
    unrolled<kConsumers - 1>([&](int leader) INLINED {
      if (self.group() == leader) arrive_at(kFirstBarrier + leader, 256);
    });
  }

  static constexpr int kFirstBarrier = 2 + kConsumers;
};

template <int kUsed = kQuads>
DEVICE void start_step(Sums& sums, const Consumer& self, const Ring& ring, int height, bool add) {
  if constexpr (kFewer<kUsed> != 0) {
    if (height <= 8 * kFewer<kUsed>)
      return start_step<kFewer<kUsed>>(sums, self, ring, height, add);
  }
  begin_multiplies();
#pragma unroll
  for (int i = 0; i < kChunks * kSlabs; ++i) {
    multiply_slab<kUsed>(sums[i % kSlabs], self, ring, i / kSlabs, i % kSlabs, add || i >= kSlabs);
  }
  commit_multiplies();
}

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, const Work& work,
                      Meanwhile meanwhile) {
  const int steps = work.steps();
  Ring previous = ring;
  pin(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    Stagger::before(self, step, steps);
    ring.wait_until_full();
    publish_stage();
    start_step(sums, self, ring, work.height, step > 0);
    Stagger::after(self, step, steps);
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
