// The main loop for sums that leave the tensor core after each chunk, to be scaled and added in
// FP32. A piece is one slab by one chunk. `kScratch` pieces are in flight at once, and each step
// ends with none, without which the compiler serialises the multiplies.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

/// The block scales of one piece. They are read while its multiply runs, where registers allow.
class PieceScales {
 public:
  DEVICE PieceScales(const Consumer& self, int slot, int slab)
      : right_(shared_at<float>(scale_at<Right>(slot, 0))) {
    const float* left = shared_at<float>(scale_at<Left>(slot, 0));
    left_[0] = left[self.left(slab, 0) / Left::kScaleSpan];
    left_[1] = Left::kScaleSpan % 16 == 0 ? left_[0] : left[self.left(slab, 1) / Left::kScaleSpan];
#pragma unroll
    for (int i = 0; i < kEarly; ++i) early_[i] = right_[i];
  }

  DEVICE float at(const Consumer& self, int quad, int half, int next) const {
    if constexpr (Right::kScaleSpan == 1) {
      const float2 pair = *reinterpret_cast<const float2*>(right_ + self.right(quad, 0));
      return __fmul_rn(left_[half], next ? pair.y : pair.x);
    } else {
      const int entry = quad * 8 / Right::kScaleSpan;
      return __fmul_rn(left_[half], entry < kEarly ? early_[entry % kEarly] : right_[entry]);
    }
  }

 private:
  static constexpr int kEntries = Right::kRows / Right::kScaleSpan;
  static constexpr int kEarly = kEntries < 4 ? kEntries : 4;

  const float* right_;
  float left_[2], early_[kEarly];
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
      sums[kSlab][i] = fmaf(partial[i], scales.at(self, i / 4, i / 2 % 2, i % 2), sums[kSlab][i]);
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
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    acquire_stage(ring);
#pragma unroll
    for (int piece = 0; piece < kScratch; ++piece) issue(piece);
    meanwhile();
    promote_from<0>(sums, scratch, self, ring, issue);
  }
}

}  // namespace gemmsmith::hopper
