// Loads one operand's share of a stage with the Tensor Memory Accelerator.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// Called by one thread. The blocks that share a tile take turns to load it for all of them.
template <class Side>
DEVICE void load_by_tma(const Params& p, const TensorMap* map, int rows, const Work& work, int step,
                        const Ring& ring) {
  constexpr int kRank = Side::kGated ? 5 : Side::kLoad == Load::host_map ? kHostMapRank : 2;
  const u16 team = ((1 << kMulticast) - 1) << split_rank() * kMulticast;
  const auto load_box = [&](int to, int x, int y) {
    tma_load<kRank, (Side::kSharers > 1)>(shared_address(to), map,
                                          host_map_corner(p, Side::kId, work, x, y), ring.full(),
                                          team, p.policies[Side::kId]);
  };
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    const u32 chunk = step * kChunks + i;
    if (Side::kSharers > 1 && chunk % kMulticast != team_rank()) continue;
    const int to = ring.tile_at<Side>(i), row = work.origin[Side::kId];
    if constexpr (Side::kMnMajor) {
#pragma unroll
      for (int box = 0; box < Side::kRows / 64; ++box) {
        load_box(to + box * kBoxBytes, row + box * 64, chunk * kChunkElements);
      }
    } else if (Side::kInStrips && rows < Side::kRows) {
#pragma unroll
      for (int first = 0; first < Side::kRows - Side::kRowStep; first += Side::kRowStep) {
        if (first < rows) load_box(to + first * 128, chunk * kChunkElements, row + first);
      }
    } else {
      load_box(to, chunk * kChunkElements, Side::kGated ? row / 16 : row);
    }
  }
}

}  // namespace gemmsmith::hopper
