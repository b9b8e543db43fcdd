// Loads one operand's share of a stage with the Tensor Memory Accelerator.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// Called by one thread. The blocks that share a tile take turns to load it for all of them.
template <class Side, Into kInto>
DEVICE void load_by_tma(const Params& p, const TensorMap* map, int rows, const Work& work, int step,
                        const Ring& ring) {
  constexpr int kRank = Side::kGated ? 5 : Side::kLoad == Load::host_map ? kHostMapRank : 2;
  const u16 blocks = ((1 << kMulticast) - 1) << split_rank() * kMulticast;
  const auto load_box = [&](int to, int x, int y) {
    const Corner at = host_map_corner(p, Side::kId, work, x, y);
    const u64 policy = p.policies[Side::kId];
    if constexpr (kInto == Into::l2) return tma_prefetch<kRank>(map, at, policy);
    tma_load<kRank, (Side::kSharers > 1)>(shared_address(to), map, at, ring.full(), blocks, policy);
  };
  constexpr int kBoxes = kChunks * Side::kBoxes;
#pragma unroll
  for (int i = 0; i < kBoxes; ++i) {
    const u32 box = step * kBoxes + i, k = box * kBoxElements<Side>;
    if (Side::kSharers > 1 && box % kMulticast != multicast_rank()) continue;
    const int to = ring.box_at<Side>(i), row = work.origin[Side::kId];
    if constexpr (Side::kMnMajor) {
#pragma unroll
      for (int square = 0; square < Side::kRows / 64; ++square) {
        load_box(to + square * kSquareBytes, row + square * 64, k);
      }
    } else if (Side::kInStrips && rows < Side::kRows) {
#pragma unroll
      for (int first = 0; first < Side::kRows - Side::kRowStep; first += Side::kRowStep) {
        if (first < rows) load_box(to + first * 128, k, row + first);
      }
    } else {
      load_box(to, k, Side::kGated ? row / 16 : row);
    }
  }
}

}  // namespace gemmsmith::hopper
