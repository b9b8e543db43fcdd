// The main loop for sums that leave the tensor core after each chunk, to be scaled and added in
// FP32. A piece is one slab by one chunk. `kScratch` pieces are in flight at once, and each step
// ends with none, without which the compiler serialises the multiplies.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

/// The block scales of one piece. Shared memory is slow to answer while the tensor cores read it,
/// so all that the registers can hold are asked for early.
class PieceScales {
 public:
  DEVICE void fetch(const Consumer& self, int slot, int slab) {
    const float* left = shared_at<float>(scale_at<Left>(slot, 0) + self.left_scale_at);
    const auto left_at = [&](int half) {
      if (Left::kScaleSpan == 1) return left[slab * 64 + half * 8];
      return left[scale_entry<Left>(self.left(slab, half)) - scale_entry<Left>(self.left(0, 0))];
    };
    left_[0] = left_at(0);
    left_[1] = Left::kScaleSpan % 16 == 0 && !Left::kGated ? left_[0] : left_at(1);
    right_ = shared_at<float2>(scale_at<Right>(slot, kByRow ? self.right(0, 0) : 0));
#pragma unroll
    for (int i = 0; i < kEarlyScalePairs; ++i) early_[i] = right_pair(i);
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

class Piece {
 public:
  DEVICE void start(const Consumer& self, const Ring& ring, int index) {
    const int chunk = index / kSlabs, slab = index % kSlabs;
    if constexpr (kBlockScaled) scales_.fetch(self, ring.scale_slot() + chunk, slab);
    begin_multiplies();
    multiply_slab(partial_, self, ring, chunk, slab, false);
    commit_multiplies();
  }

  /// Its multiply has ended.
  DEVICE void add_to(Sum (&sums)[4 * kQuads]) {
    pin(partial_);
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) {
      const auto scale = [&] { return scales_.at(i / 4, i / 2 % 2, i % 2); };
      sums[i] = kBlockScaled ? fmaf(partial_[i], scale(), sums[i]) : sums[i] + partial_[i];
    }
  }

 private:
  Partial partial_[4 * kQuads];
  PieceScales scales_;
};

template <int kIndex>
DEVICE void promote_from(Sums& sums, Piece (&pieces)[kScratch], const Consumer& self,
                         const Ring& ring) {
  constexpr int kLater = kChunks * kSlabs - 1 - kIndex;
  Piece& piece = pieces[kIndex % kScratch];
  wait_for_multiplies<(kLater < kScratch ? kLater : kScratch - 1)>();
  if constexpr (kLater == 0) ring.release();
  piece.add_to(sums[kIndex % kSlabs]);
  if constexpr (kLater >= kScratch) piece.start(self, ring, kIndex + kScratch);
  if constexpr (kLater > 0) promote_from<kIndex + 1>(sums, pieces, self, ring);
}

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, int steps,
                      Meanwhile meanwhile) {
#pragma unroll
  for (int i = 0; i < kSlabs * 4 * kQuads; ++i) sums[i / (4 * kQuads)][i % (4 * kQuads)] = 0;
  Piece pieces[kScratch];
  bool seen_full = false;
#pragma unroll 1
  do {
    if (!seen_full) {
      ring.wait_until_full();
      publish_stage();
    }
#pragma unroll
    for (int i = 0; i < kScratch; ++i) pieces[i].start(self, ring, i);
    meanwhile();
    // Now, the barrier and the fence do not stand between this step's sums and the next multiply.
    Ring next = ring;
    next.advance();
    seen_full = next.is_full();
    publish_stage();
    promote_from<0>(sums, pieces, self, ring);
    ring = next;
  } while (--steps > 0);
}

}  // namespace gemmsmith::hopper
