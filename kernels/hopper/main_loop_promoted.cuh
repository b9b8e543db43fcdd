// The main loop for sums that leave the tensor core after each chunk, to be scaled and added in
// FP32. A promotion is one slab by one chunk, by one of the `kParts` of Right. `kScratch`
// promotions are in flight at once, and each step ends with none, without which the compiler
// serialises them.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

constexpr int kPromotions = kChunks * kSlabs * kParts;
static_assert(kScratch > 0 && kScratch <= kPromotions && Right::kBoxes == 1);

struct PromotionPlace {
  int chunk, slab, part;
};

DEVICE PromotionPlace place_of(int promotion) {
  return {promotion / kParts / kSlabs, promotion / kParts % kSlabs, promotion % kParts};
}

/// The block scales of one promotion. All that the registers can hold are fetched while it
/// multiplies.
template <int kUsed>
class PromotionScales {
 public:
  DEVICE void fetch(const Consumer& self, int slot, int slab) {
    const int first = kMapsScales ? mapped_scales_at(slot) : scale_at<Left>(slot, 0);
    const float* left = shared_at<float>(first + self.left_scale_at);
    const auto left_at = [&](int half) {
      if (Left::kScaleSpan == 1) return left[(slab * 64 + half * 8) * kLeftScalePitch];
      return left[scale_entry<Left>(self.left(slab, half)) - scale_entry<Left>(self.left(0, 0))];
    };
    left_[0] = left_at(0);
    left_[1] = Left::kScaleSpan % 16 == 0 && !Left::kGated ? left_[0] : left_at(1);
    right_ = shared_at<float2>(scale_at<Right>(slot, kByRow ? self.right(0, 0) : 0));
#pragma unroll
    for (int i = 0; i < kEarlyScalePairs && i < kUsed; ++i) early_[i] = right_pair(i);
  }

  DEVICE float at(int quad, int half, int next) const {
    const int entry = kByRow ? 2 * quad + next : scale_entry<Right>(quad * 8), i = entry / 2;
    const float2 pair = i < kEarlyScalePairs ? early_[i % kEarlyScalePairs] : right_pair(i);
    return __fmul_rn(left_[half], entry % 2 ? pair.y : pair.x);
  }

 private:
  static constexpr bool kByRow = Right::kScaleSpan == 1;

  DEVICE float2 right_pair(int i) const { return right_[kByRow ? 4 * i : i]; }

  const float2* right_;
  float left_[2];
  float2 early_[kEarlyScalePairs];
};

template <int kUsed>
class Promotion {
 public:
  DEVICE void start(const Consumer& self, const Ring& ring, int index) {
    const auto [chunk, slab, part] = place_of(index);
    begin_multiplies();
    multiply_slab<kOwn>(partial_, self, ring, chunk, slab, false, part * kOwn);
    commit_multiplies();
    if constexpr (kBlockScaled) {
      __syncwarp();  // Or else ptxas makes the second instruction of the multiply wait for them.
      scales_.fetch(self, ring.scale_slot() + chunk, slab);
    }
  }

  /// Its multiply has ended.
  DEVICE void add_to(Sums& sums, int index) {
    const auto [chunk, slab, part] = place_of(index);
#pragma unroll
    for (int i = 0; i < 4 * kOwn; ++i) pin(partial_[i]);
#pragma unroll
    for (int i = 0; i < 4 * kOwn; ++i) {
      Sum& sum = sums[slab][4 * part * kOwn + i];
      const int quad = part * kOwn + i / 4;
      sum = kBlockScaled ? fmaf(partial_[i], scales_.at(quad, i / 2 % 2, i % 2), sum)
                         : sum + partial_[i];
    }
  }

 private:
  static constexpr int kOwn = kUsed / kParts;

  Partial partial_[4 * kQuads];
  PromotionScales<kUsed> scales_;
};

/// Calls `look_ahead()` while the last promotion multiplies.
template <int kIndex, int kUsed, class LookAhead>
DEVICE void promote_from(Sums& sums, Promotion<kUsed> (&promotions)[kScratch], const Consumer& self,
                         const Ring& ring, LookAhead look_ahead) {
  constexpr int kLater = kPromotions - 1 - kIndex;
  auto& promotion = promotions[kIndex % kScratch];
  if constexpr (kLater == 0) look_ahead();
  wait_for_multiplies<(kLater < kScratch ? kLater : kScratch - 1)>();
  if constexpr (kLater == 0) ring.release();
  promotion.add_to(sums, kIndex);
  if constexpr (kLater >= kScratch) promotion.start(self, ring, kIndex + kScratch);
  if constexpr (kLater > 0) promote_from<kIndex + 1>(sums, promotions, self, ring, look_ahead);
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
  Promotion<kUsed> promotions[kScratch];
  int steps = work.steps();
  // Looking ahead keeps the barrier from standing between one step's sums and the next multiply.
  // Where scales leave no slack, it even pays to wait there, and release this stage later.
  constexpr bool kWaitsAhead = kBlockScaled && kStages > 2;
  ring.wait_until_full();
  publish_stage();
  bool seen_full = true;
#pragma unroll 1
  do {
    if (!seen_full) {
      ring.wait_until_full();
      publish_stage();
    }
#pragma unroll
    for (int i = 0; i < kScratch; ++i) promotions[i].start(self, ring, i);
    meanwhile();
    Ring next = ring;
    next.advance();
    promote_from<0>(sums, promotions, self, ring, [&]() INLINED {
      if (kWaitsAhead && steps > 1) next.wait_until_full();
      if (!kWaitsAhead) seen_full = next.is_full();
      publish_stage();
    });
    ring = next;
  } while (--steps > 0);
  if (!kBlockScaled && work.k < 0) cross_banks(sums);
}

}  // namespace gemmsmith::hopper
