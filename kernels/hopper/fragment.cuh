// Which sums of a tile a consumer thread holds, and which results come of them.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// A quad is a thread's two by two sums from one slab and 8 rows of Right: `[2 * half + next]`.
constexpr int kQuads = Right::kRows / 8;
/// An elastic tile uses `kUsed` of them. This is the next smaller number that it may use, or 0.
template <int kUsed>
constexpr int kFewer = 8 * kUsed > Right::kFewestRows ? kUsed - Right::kRowStep / 8 : 0;

/// The floats from the block scale of Left's first row to that of `row`, or of the row before it
/// if the second map brings it.
DEVICE int left_scale_offset(u32 row) {
  if constexpr (kScaleMaps > 0) return row / kScaleMaps * kScaleRun;
  return scale_entry<Left>(row);
}

/// Where a chunk of Right starts within the step, in units of 16 bytes.
DEVICE int right_at(int chunk) {
  return kMakesA ? chunk * Right::kBoxes * 8 : (chunk * kChunkBytes + Right::kAt) / 16;
}

using Sums = Sum[kSlabs][4 * kQuads];

/// Keeps the compiler from moving a sum's uses above this point, such as into a multiply in flight.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)); }
DEVICE void pin(int& sum) { asm volatile("" : "+r"(sum)); }
template <class T, int kCount>
DEVICE void pin(T (&sums)[kCount]) {
#pragma unroll
  for (T& sum : sums) pin(sum);
}

/// Names one of a thread's sums, or one of its results.
struct Place {
  int slab, quad, half, next;

  DEVICE int index() const { return quad * 4 + half * 2 + next; }
};

/// A gate and its up lie 8 rows of B apart, and so in one thread: in neighbouring quads, or else in
/// the halves of one. In that case the slabs of the sums become the halves of the results.
constexpr bool kFoldsQuads = Right::kGated, kFoldsHalves = Left::kGated;
constexpr int kResultSlabs = kFoldsHalves ? 1 : kSlabs, kResultHalves = kFoldsHalves ? kSlabs : 2;
constexpr int kResultQuads = kFoldsQuads ? kQuads / 2 : kQuads;

/// The rows and columns of D from a thread's first result to this one.
DEVICE int2 distance_to(Place at) {
  const int left = kFoldsHalves ? at.half * 32 : at.slab * 64 + at.half * 8;
  const int right = at.quad * 8 + at.next;
  return {kSwap ? right : left, kSwap ? left : right};
}

/// The sum that is a result's gate or only term (0), or its up (1).
DEVICE Place term_of(Place result, int which) {
  if constexpr (kFoldsHalves) return {result.half, result.quad, which, result.next};
  return {result.slab, kFoldsQuads ? 2 * result.quad + which : result.quad, result.half,
          result.next};
}

struct Consumer {
  u32 warp = gemmsmith::warp();
  /// Where the warpgroup's slabs start in a tile of Left, in units of 16 bytes.
  u32 slab_units = kConsumers > 1 ? __shfl_sync(kAllLanes, threadIdx.x / 128 * kSlabs * 512, 0) : 0;
  /// The offset of the block scale of the thread's first row, among those of Left.
  u32 left_scale_at = kBlockScaled ? kept(left_scale_offset(left(0, 0)) * 4) : 0;

  DEVICE int group() const { return kConsumers > 1 ? warp / 4 : 0; }
  DEVICE int thread() const { return threadIdx.x % 128; }
  /// Runs `act` in one thread of the warpgroup, always the same.
  DEVICE void in_leader(auto act) const {
    if (warp % 4 != 0) return;
    if (elect()) act();
  }
  DEVICE void sync_group() const { sync_threads(1 + group(), 128); }
  DEVICE void sync_all_groups() const { sync_threads(1 + kConsumers, 128 * kConsumers); }

  /// The first row of Left in one of the warpgroup's slabs.
  DEVICE int slab_row(int slab) const { return (group() * kSlabs + slab) * 64; }
  /// The rows of Left and Right that meet in a sum.
  DEVICE int left(int slab, int half) const {
    return slab_row(slab) + warp % 4 * 16 + half * 8 + lane() / 4;
  }
  DEVICE int right(int quad, int next) const { return quad * 8 + lane() % 4 * 2 + next; }

  /// The same for a result.
  DEVICE int result_left(int slab, int half) const {
    return kFoldsHalves ? slab_row(half) / 2 + warp % 4 * 8 + lane() / 4 : left(slab, half);
  }
  /// A result's row and column in the tile of D.
  DEVICE int m(Place at) const { return kSwap ? right(at.quad, at.next) : left(at.slab, at.half); }
  DEVICE int n(Place at) const {
    return kSwap ? result_left(at.slab, at.half) : right(at.quad, at.next);
  }
};

}  // namespace gemmsmith::hopper
