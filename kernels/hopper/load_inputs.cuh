// An epilogue's matrices follow each tile's last step through the ring, in `kInputStages` stages.
// They come in boxes of the tile's rows by 128 bytes.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

constexpr int kInputBoxBytes = A::kRows * 128;

/// `ring` stands at the first of those stages.
DEVICE int input_box_at(const Ring& ring, u32 box) {
  return ring.stage_at(box / kBoxesPerStage) + box % kBoxesPerStage * kInputBoxBytes;
}

/// The first and the last of those stages that a warpgroup reads. Swapped, it has its own columns.
DEVICE int2 input_stages_of(u32 group) {
  if (!kSwap || kInputStages < 2) return {0, kInputStages - 1};
  constexpr u32 kOwn = kSlabs * 64 / kFold;
  const u32 first_box = group * kOwn / staged_input(0).box_columns;
  u32 last_box = (min((group + 1) * kOwn, u32{kTileColumns}) - 1) /
                 staged_input(kStagedInputs - 1).box_columns;
#pragma unroll
  for (int i = 0; i + 1 < kStagedInputs; ++i)
    last_box += ceil_div(kTileColumns, staged_input(i).box_columns);
  return {int(first_box / kBoxesPerStage), int(last_box / kBoxesPerStage)};
}

/// Calls `visit(box, map, corner)`.
template <class Visit>
DEVICE void for_each_input_box(const Params& p, const Work& work, Visit visit) {
  int box = 0;
#pragma unroll
  for (int i = 0; i < kStagedInputs; ++i) {
    const StagedInput input = staged_input(i);
#pragma unroll
    for (int column = 0; column < kTileColumns; column += input.box_columns) {
      visit(box++, &p.input_maps[i],
            host_map_corner(p, input.id, work, work.first_column() + column, work.origin[kA]));
    }
  }
}

/// All blocks end their tiles together, which would leave memory too little time. So they take
/// turns, in the second half of a tile, to bring its boxes to L2.
DEVICE void prefetch_inputs(const Params& p, const Work& work, int step, int steps) {
  if (kInputStages == 0 || step != steps * (8 + blockIdx.x % 7) / 16 || !elect()) return;
  for_each_input_box(p, work, [](int, const TensorMap* map, Corner at) {
    tma_prefetch<kHostMapRank>(map, at, kEvictFirst);
  });
}

DEVICE void load_inputs(const Params& p, const Work& work, Ring& ring, bool leads) {
#pragma unroll
  for (int stage = 0; stage < kInputStages; ++stage, ring.advance_stage()) {
    ring.wait_until_empty();
    __syncwarp();
    if (!elect()) continue;
    int bytes = 0;
    for_each_input_box(p, work, [&](int box, const TensorMap* map, Corner at) {
      if (!leads || box / kBoxesPerStage != stage) return;
      tma_load<kHostMapRank, false>(shared_address(input_box_at(ring, box % kBoxesPerStage)), map,
                                    at, ring.full(), 0, kEvictFirst);
      bytes += kInputBoxBytes;
    });
    ring.full().arrive_and_expect(bytes);
  }
}

}  // namespace gemmsmith::hopper
