// The main loop for sums that leave the tensor core after each chunk, to be scaled and added in
// FP32. A piece is one slab by one chunk. `kScratch` pieces are in flight at once, and each step
// ends with none, without which the compiler serialises the multiplies.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

/// The block scales of one piece. Shared memory is slow to answer while the tensor cores read it,
/// so all that the registers can hold are fetched while the multiply runs.
class PieceScales {
 public:
  DEVICE PieceScales(const Consumer& self, int slot, int slab)
      : right_(shared_at<float2>(scale_at<Right>(slot, kByRow ? self.right(0, 0) : 0))) {
    const float* left = shared_at<float>(scale_at<Left>(slot, 0));
    left_[0] = left[self.left(slab, 0) / Left::kScaleSpan];
    left_[1] = Left::kScaleSpan % 16 == 0 ? left_[0] : left[self.left(slab, 1) / Left::kScaleSpan];
#pragma unroll
    for (int i = 0; i < kEarlyScalePairs; ++i) early_[i] = fetch(i);
  }

  DEVICE float at(int quad, int half, int next) const {
    const int entry = kByRow ? 2 * quad + next : quad * 8 / Right::kScaleSpan, i = entry / 2;
    const float2 pair = i < kEarlyScalePairs ? early_[i % kEarlyScalePairs] : fetch(i);
    return __fmul_rn(left_[half], entry % 2 ? pair.y : pair.x);
  }

 private:
  static constexpr bool kByRow = Right::kScaleSpan == 1;

  DEVICE float2 fetch(int pair) const { return right_[kByRow ? 4 * pair : pair]; }

  const float2* right_;
  float left_[2];
  float2 early_[kEarlyScalePairs];
};

template <int kPiece, class Issue>
DEVICE void promote_from(Sums& sums, Partial (&scratch)[kScratch][4 * kQuads], const Consumer& self,
                         const Ring& ring, Issue issue) {
  constexpr int kSlab = kPiece % kSlabs, kLater = kChunks * kSlabs - 1 - kPiece;
  auto& partial = scratch[kPiece % kScratch];
  const auto finish = [&] {
    wait_for_multiplies<(kLater < kScratch ? kLater : kScratch - 1)>();
    pin(partial);
    if (kLater == 0) ring.release();
  };
  if constexpr (kBlockScaled) {
    const PieceScales scales(self, ring.scale_slot() + kPiece / kSlabs, kSlab);
    finish();
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) {
      sums[kSlab][i] = fmaf(partial[i], scales.at(i / 4, i / 2 % 2, i % 2), sums[kSlab][i]);
    }
  } else {
    finish();
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) sums[kSlab][i] += partial[i];
  }
  if constexpr (kLater >= kScratch) issue(kPiece + kScratch);
  if constexpr (kLater > 0) promote_from<kPiece + 1>(sums, scratch, self, ring, issue);
}

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, int steps,
                      Meanwhile meanwhile) {
#pragma unroll
  for (int i = 0; i < kSlabs * 4 * kQuads; ++i) sums[i / (4 * kQuads)][i % (4 * kQuads)] = 0;
  Partial scratch[kScratch][4 * kQuads];
  const auto issue = [&](int piece) {
    begin_multiplies();
    multiply_slab(scratch[piece % kScratch], self, ring, piece / kSlabs, piece % kSlabs, false);
    commit_multiplies();
  };
  bool seen_full = false;
#pragma unroll 1
  do {
    acquire_stage(ring, seen_full);
#pragma unroll
    for (int piece = 0; piece < kScratch; ++piece) issue(piece);
    meanwhile();
    Ring next = ring;
    next.advance();
    seen_full = next.is_full();
    promote_from<0>(sums, scratch, self, ring, issue);
    ring = next;
  } while (--steps > 0);
}

}  // namespace gemmsmith::hopper
