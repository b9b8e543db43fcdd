// Takes FP8 sums out of the tensor core after each chunk, with any block scales. A promotion is one
// slab by one chunk, by one of the `kParts` of Right.
#pragma once

#include "hopper/multiply_slab.cuh"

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
  DEVICE void fetch(const Consumer& self, const Ring& ring, int chunk, int slab) {
    const int slot = ring.scale_slot() + chunk;
    const int first =
        kScaleMaps > 0 ? mapped_scales_at(slot, ring.scale_map()) : scale_at<Left>(slot, 0);
    const float* left = shared_at<float>(first + self.left_scale_at);
    const auto left_at = [&](int half) {
      if (Left::kScaleSpan == 1) return left[left_scale_offset(slab * 64 + half * 8)];
      return left[scale_entry<Left>(self.left(slab, half)) - scale_entry<Left>(self.left(0, 0))];
    };
    left_[0] = left_at(0);
    left_[1] = Left::kScaleSpan % 16 == 0 && !Left::kGated ? left_[0] : left_at(1);
    right_ = shared_at<float2>(right_scale_at(ring, chunk, kByRow ? self.right(0, 0) : 0));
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

template <int kUsed, int kSets>
class Promotions {
 public:
  DEVICE explicit Promotions(const Consumer&) {}
  DEVICE void start(Sums&, const Consumer& self, const Ring& ring, int index) {
    const auto [chunk, slab, part] = place_of(index);
    begin_multiplies();
    multiply_slab<kOwn>(partials_[index % kSets], self, ring, chunk, slab, false, part * kOwn);
    commit_multiplies();
    if constexpr (kBlockScaled) {
      __syncwarp();  // Or else ptxas makes the second instruction of the multiply wait for them.
      scales_[index % kSets].fetch(self, ring, chunk, slab);
    }
  }

  static DEVICE void release(const Ring& ring) { ring.release(); }

  DEVICE void add_to(Sums& sums, int index) {
    const auto [chunk, slab, part] = place_of(index);
    Partial* const partial = partials_[index % kSets];
    const auto& scales = scales_[index % kSets];
#pragma unroll
    for (int i = 0; i < 4 * kOwn; ++i) pin(partial[i]);
#pragma unroll
    for (int i = 0; i < 4 * kOwn; ++i) {
      Sum& sum = sums[slab][4 * part * kOwn + i];
      const int quad = part * kOwn + i / 4;
      sum = kBlockScaled ? fmaf(partial[i], scales.at(quad, i / 2 % 2, i % 2), sum)
                         : sum + partial[i];
    }
  }

 private:
  static constexpr int kOwn = kUsed / kParts;

  Partial partials_[kSets][4 * kQuads];
  PromotionScales<kUsed> scales_[kSets];
};

}  // namespace gemmsmith::hopper
