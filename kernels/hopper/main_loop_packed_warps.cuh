// The main loop for packed weights and 8 rows of 16 bits, on `mma.sync`. Decoding is bound by the
// instructions that can be issued, and `wgmma` would add several to each multiply.
#pragma once

#include "hopper/main_loop.cuh"
#include "hopper/mma_sync.cuh"
#include "hopper/packed_run.cuh"

namespace gemmsmith::hopper {

static_assert(kQuads == 1 && A::kBits == 16 && kRunElements == 64);

/// A run is one box of A. Each of the two has two slices of it, as a multiply takes them.
struct RightRun {
  Words<4> pairs[2];

  /// Every lane names one row of 16 bytes. All rows of the makers' are the same.
  static DEVICE u32 own_place() {
    return kept(kMakesA ? lane() / 8 * 16 : swizzled(lane() % 8, lane() / 8));
  }

  DEVICE RightRun(const Ring& ring, u32 own, int chunk, int box) {
    const int first = (kMakesA ? ring.row_at() : ring.stage_at()) + 16 * right_at(chunk) +
                      box * (kMakesA ? 1 : A::kRows) * 128;
    load_matrices<false>(pairs[0].of, shared_address(first) + own);
    load_matrices<false>(pairs[1].of, shared_address(first) + (own ^ 64));
  }
};

class SlabSums {
 public:
  /// Adds one of a tile's two runs.
  DEVICE void add(const PackedRow (&rows)[2], int run, const RightRun& right) {
    constexpr int kSlicesOfGroup = kSumGroups > 0 ? 8 / kSumGroups : 8;
    const PackedRun left(rows, run);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int slice = 4 * run + i, group = slice / kSlicesOfGroup;
      if (slice % kSlicesOfGroup == 0) partial_ = {};
      mma(A::Type{}, kSumGroups > 0 ? partial_ : total_, left.slices[i].of,
          right.pairs[i / 2].of + i % 2 * 2);
      if (kSumGroups == 0 || (slice + 1) % kSlicesOfGroup != 0) continue;
      const float upper = scale_of_sums(rows[0], group), lower = scale_of_sums(rows[1], group);
      total_ = {fmaf(partial_.x, upper, total_.x), fmaf(partial_.y, upper, total_.y),
                fmaf(partial_.z, lower, total_.z), fmaf(partial_.w, lower, total_.w)};
    }
  }

  DEVICE void leave_in(float (&sums)[4]) const {
    sums[0] = total_.x, sums[1] = total_.y, sums[2] = total_.z, sums[3] = total_.w;
  }

 private:
  float4 total_{}, partial_{};
};

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, const Work& work,
                      Meanwhile meanwhile) {
  const PackedRow::Place own_left(self);
  const u32 own_right = RightRun::own_place();
  SlabSums slabs[kSlabs];
#pragma unroll 1
  for (int step = work.steps(); step > 0; --step, ring.advance()) {
    ring.wait_until_full();
    // Given more than two tiles at once, ptxas decodes so far ahead that it spills.
#pragma unroll(2 / kSlabs)
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      PackedRow rows[kSlabs][2];
#pragma unroll
      for (int i = 0; i < 2 * kSlabs; ++i) {
        rows[i / 2][i % 2].read(ring, own_left, chunk, i / 2, i % 2);
      }
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        const RightRun right(ring, own_right, chunk, run);
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) slabs[slab].add(rows[slab], run, right);
      }
    }
    fence_async_proxy();
    ring.release_together();
    meanwhile();
  }
#pragma unroll
  for (int slab = 0; slab < kSlabs; ++slab) slabs[slab].leave_in(sums[slab]);
}

}  // namespace gemmsmith::hopper
