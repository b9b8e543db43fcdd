// Multiplies packed weights, and applies each group's scale to its sums, so that no weight is
// rounded. Where a weight times its scale is exact, the sums stay in the tensor core instead.
//
// A promotion is a run of `kRunElements` of one tile, decoded while the one before it multiplies.
// Only the last of a group has sums to add.
#pragma once

#include "hopper/main_loop.cuh"
#include "hopper/packed_rows.cuh"
#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

constexpr int kRuns = kChunkElements / kRunElements, kPromotions = kChunks * kSlabs * kRuns;

template <int kUsed>
class Promotions {
 public:
  DEVICE void start(Sums& sums, const Consumer& self, const Ring& ring, int index) {
    const int tile = index / kRuns, run = index % kRuns, set = set_of(index);
    if (index == 0) read(self, ring, 0);
    const PackedRows& rows = rows_[tile % 2];
    Words<4> slices[kSlices];
#pragma unroll
    for (int i = 0; i < kSlices; ++i) slices[i] = rows.slice(run * kSlices + i);
#pragma unroll
    for (int i = 0; i < 4 * kSlices; ++i) {
      asm volatile("" : "+r"(slices[i / 4].of[i % 4]));  // Or else it sinks among the multiplies.
    }
    if (run == kRuns - 1 && index + 1 < kPromotions) read(self, ring, tile + 1);

    begin_multiplies();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      wgmma<8 * kUsed>(kScalesWeights ? sums[tile % kSlabs] : partials_[set], slices[i],
                       right(ring, tile / kSlabs, run * kSlices + i),
                       kScalesWeights || i > 0 || index % kRunsOfGroup > 0);
    }
    commit_multiplies();
#pragma unroll
    for (int half = 0; half < 2; ++half) scales_[set][half] = rows.scale(half, run / kRunsOfGroup);
  }

  /// The codes have gone through the multiplies, but a scale may still be on its way.
  static DEVICE void release(const Ring& ring) {
    if constexpr (!kScalesWeights && kFences) fence_async_proxy();
    ring.release();
  }

  DEVICE void add_to(Sums& sums, int index) {
    if (kScalesWeights || (index + 1) % kRunsOfGroup != 0) return;
    const int set = set_of(index);
#pragma unroll
    for (int i = 0; i < 4 * kUsed; ++i) pin(partials_[set][i]);
#pragma unroll
    for (int i = 0; i < 4 * kUsed; ++i) {
      Sum& sum = sums[index / kRuns % kSlabs][i];
      sum = fmaf(partials_[set][i], scales_[set][i / 2 % 2], sum);
    }
  }

 private:
  static constexpr int kSlices = kRunElements / 16;
  static constexpr int kRunsOfGroup = kScalesWeights ? kRuns : kRuns / Packed::kGroups;

  static DEVICE int set_of(int index) { return index / kRunsOfGroup % kScratch; }

  static DEVICE u64 right(const Ring& ring, int chunk, int slice) {
    if constexpr (kMakesA) return describe_row(ring.row_units() + chunk * 16, slice);
    const int box = chunk * kChunkBytes / 16 + slice / 4 * A::kRows * 8;
    return describe<A>(ring.stage_units() + box, slice % 4);
  }

  DEVICE void read(const Consumer& self, const Ring& ring, int tile) {
    rows_[tile % 2].read(self, ring, tile / kSlabs, tile % kSlabs);
  }

  PackedRows rows_[2];
  Partial partials_[kScratch][4 * kQuads];
  float scales_[kScratch][2];
};

}  // namespace gemmsmith::hopper
