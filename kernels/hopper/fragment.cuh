// Which sums of a tile a consumer thread holds.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// A quad is a thread's two by two sums from one slab and 8 rows of Right: `[2 * half + next]`.
constexpr int kQuads = Right::kRows / 8;

using Sums = Sum[kSlabs][4 * kQuads];

/// Keeps the compiler from moving a sum's uses above this point, such as into a multiply in flight.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)); }
DEVICE void pin(int& sum) { asm volatile("" : "+r"(sum)); }
template <class T, int kCount>
DEVICE void pin(T (&sums)[kCount]) {
#pragma unroll
  for (T& sum : sums) pin(sum);
}

struct Consumer {
  u32 warp = gemmsmith::warp();
  /// Where the warpgroup's slabs start in a tile of Left, in units of 16 bytes.
  u32 slab_units = kConsumers > 1 ? __shfl_sync(kAllLanes, threadIdx.x / 128 * kSlabs * 512, 0) : 0;
  /// The offset of the block scale of the thread's first row, among those of Left.
  u32 left_scale_at = kBlockScaled ? kept(left(0, 0) / Left::kScaleSpan * 4) : 0;

  DEVICE int group() const { return kConsumers > 1 ? warp / 4 : 0; }
  DEVICE int thread() const { return threadIdx.x % 128; }
  /// True in one thread of the warpgroup, always the same.
  DEVICE bool leads() const { return warp % 4 == 0 && elect(); }
  DEVICE void sync_group() const { sync_threads(1 + group(), 128); }

  /// The first row of Left in one of the warpgroup's slabs.
  DEVICE int slab_row(int slab) const { return (group() * kSlabs + slab) * 64; }
  /// The rows of Left and Right that meet in a sum.
  DEVICE int left(int slab, int half) const {
    return slab_row(slab) + warp % 4 * 16 + half * 8 + lane() / 4;
  }
  DEVICE int right(int quad, int next) const { return quad * 8 + lane() % 4 * 2 + next; }
};

}  // namespace gemmsmith::hopper
