// Multiplies packed weights, and applies each group's scale to its sums. Where `kSumGroups` is 0,
// the scales have gone into the weights, and the sums stay in the tensor core.
//
// A promotion is a run of `kRunElements` of one tile, decoded while the one before it multiplies.
// Only the last of a group has sums to add.
#pragma once

#include "hopper/main_loop.cuh"
#include "hopper/packed_run.cuh"
#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

constexpr int kRuns = kChunkElements / kRunElements, kPromotions = kChunks * kSlabs * kRuns;

template <int kUsed, int kSets>
class Promotions {
 public:
  DEVICE explicit Promotions(const Consumer& self) : own_(self) {}

  DEVICE void start(Sums& sums, const Consumer& self, const Ring& ring, int index) {
    const int tile = index / kRuns, run = index % kRuns, set = set_of(index);
    if (index == 0) read(ring, 0);
    const auto& rows = rows_[tile % 2];
    const PackedRun left(rows, run);
    if (run == kRuns - 1 && index + 1 < kPromotions) read(ring, tile + 1);

    begin_multiplies();
#pragma unroll
    for (int i = 0; i < kSlices; ++i) {
      wgmma<8 * kUsed>(kSumGroups > 0 ? partials_[set] : sums[tile % kSlabs], left.slices[i],
                       right(ring, tile / kSlabs, run * kSlices + i),
                       kSumGroups == 0 || i > 0 || index % kRunsOfGroup > 0);
    }
    commit_multiplies();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scales_[set][half] = scale_of_sums(rows[half], run / kRunsOfGroup);
    }
    scales_of_a_[set] = right_scale_at(ring, tile / kSlabs, self.right(0, 0));
  }

  /// The codes have gone through the multiplies, but a scale may still be on its way.
  static DEVICE void release(const Ring& ring) {
    if constexpr (kSumGroups > 0) fence_async_proxy();
    ring.release();
  }

  DEVICE void add_to(Sums& sums, int index) {
    if (kSumGroups == 0 || (index + 1) % kRunsOfGroup != 0) return;
    const int set = set_of(index);
#pragma unroll
    for (int i = 0; i < 4 * kUsed; ++i) pin(partials_[set][i]);
#pragma unroll
    for (int i = 0; i < 4 * kUsed; ++i) {
      float scale = scales_[set][i / 2 % 2];
      if constexpr (kBlockScaled) {
        const float2 of_a = shared_at<float2>(scales_of_a_[set])[i / 4 * 4];
        scale = __fmul_rn(scale, i % 2 ? of_a.y : of_a.x);
      }
      Sum& sum = sums[index / kRuns % kSlabs][i];
      sum = fmaf(partials_[set][i], scale, sum);
    }
  }

 private:
  static constexpr int kSlices = PackedRun::kSlices;
  static constexpr int kRunsOfGroup = kSumGroups > 0 ? kRuns / kSumGroups : kRuns;

  static DEVICE int set_of(int index) { return index / kRunsOfGroup % kSets; }

  static DEVICE u64 right(const Ring& ring, int chunk, int slice) {
    return describe_right(ring, right_at(chunk), slice / 4, slice % 4);
  }

  DEVICE void read(const Ring& ring, int tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[tile % 2][half].read(ring, own_, tile / kSlabs, tile % kSlabs, half);
    }
  }

  PackedRow::Place own_;
  /// Of the tile that multiplies, and of the next.
  PackedRow rows_[2][2];
  /// For each group in flight: its sums, the scales of its two rows, and where those of A lie.
  Partial partials_[kSets][4 * kQuads];
  float scales_[kSets][2];
  int scales_of_a_[kSets];
};

}  // namespace gemmsmith::hopper
