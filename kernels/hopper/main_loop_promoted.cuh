// The main loop for sums that leave the tensor core, to be scaled and added in FP32. A step has
// `kPromotions`, of which `kScratch` are in flight at once. It ends with none, without which the
// compiler serialises them. The emitter chooses the `Promotions<quads, sets of partial sums>`,
// which are made of the consumer, and have
//     start(sums, consumer, ring, index)   to issue and commit one's multiplies
//     add_to(sums, index)                  for when they have ended
//     release(ring)                        for when all of the step's have
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

/// Calls `look_ahead()` while the last promotion multiplies.
template <int kIndex, int kUsed, int kSets, class LookAhead>
DEVICE void promote_from(Sums& sums, Promotions<kUsed, kSets>& promotions, const Consumer& self,
                         const Ring& ring, LookAhead look_ahead) {
  constexpr int kLater = kPromotions - 1 - kIndex;
  if constexpr (kLater == 0) look_ahead();
  wait_for_multiplies<(kLater < kSets ? kLater : kSets - 1)>();
  if constexpr (kLater == 0) promotions.release(ring);
  promotions.add_to(sums, kIndex);
  if constexpr (kLater >= kSets) promotions.start(sums, self, ring, kIndex + kSets);
  if constexpr (kLater > 0) promote_from<kIndex + 1>(sums, promotions, self, ring, look_ahead);
}

/// Looking ahead keeps the barrier from standing between one step's sums and the next multiply.
/// Where scales leave no slack, it even pays to wait there, and release this stage later.
template <int kUsed, int kSets, class Meanwhile>
DEVICE void take_step(Sums& sums, Promotions<kUsed, kSets>& promotions, const Consumer& self,
                      Ring& ring, int steps_left, bool& seen_full, Meanwhile meanwhile) {
  constexpr bool kWaitsAhead = kBlockScaled && kStages > 2;
  if (!seen_full) {
    ring.wait_until_full();
    publish_stage();
  }
#pragma unroll
  for (int i = 0; i < kSets; ++i) promotions.start(sums, self, ring, i);
  meanwhile();
  Ring next = ring;
  next.advance();
  promote_from<0>(sums, promotions, self, ring, [&]() INLINED {
    if (kWaitsAhead && steps_left > 1) next.wait_until_full();
    if (!kWaitsAhead) seen_full = next.is_full();
    publish_stage();
  });
  ring = next;
}

/// Never runs. Its stores make ptxas pair the sums in reverse, which puts each in the other
/// register bank from its partial sum. The tensor core leaves a bank no time to read both.
DEVICE void cross_banks(const Sums& sums) {
#pragma unroll
  for (int i = 0; i < kSlabs * 4 * kQuads; i += 2) {
    const Sum* pair = &sums[i / (4 * kQuads)][i % (4 * kQuads)];
    asm volatile("st.volatile.shared.v2.b32 [%0], {%2, %1};" ::"r"(shared_address(0)),
                 "r"(to_bits(pair[0])), "r"(to_bits(pair[1])));
  }
}

template <int kUsed = kQuads, class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, const Work& work,
                      Meanwhile meanwhile) {
  if constexpr (kFewer<kUsed> != 0) {
    if (work.height <= 8 * kFewer<kUsed>) {
      return main_loop<kFewer<kUsed>>(sums, self, ring, work, meanwhile);
    }
  }
#pragma unroll
  for (int i = 0; i < kSlabs * 4 * kQuads; ++i) sums[i / (4 * kQuads)][i % (4 * kQuads)] = 0;
  int steps = work.steps();
  ring.wait_until_full();
  publish_stage();
  bool seen_full = true;
  Promotions<kUsed, kScratch> promotions(self);
  if constexpr (kOpensAtOnce) {
    // Sums that are known to be zero take no registers.
    Promotions<kUsed, kPromotions> all(self);
    take_step(sums, all, self, ring, steps, seen_full, meanwhile);
#pragma unroll 1
    while (--steps > 0) take_step(sums, promotions, self, ring, steps, seen_full, [] {});
  } else {
#pragma unroll 1
    do {
      take_step(sums, promotions, self, ring, steps, seen_full, meanwhile);
    } while (--steps > 0);
  }
  if constexpr (B::kLoad == Load::tiles && kSumGroups == 0) return pin(sums);
  if (!kBlockScaled && work.k < 0) cross_banks(sums);
}

}  // namespace gemmsmith::hopper
