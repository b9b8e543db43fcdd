// Multiplies a team's chunks, a slice at a time, while the next slice is on its way to registers.
#pragma once

#include "mma/pipeline.cuh"

namespace gemmsmith::mma {

/// Moves a group's sums out of the matrix unit, to be scaled and added in FP32.
DEVICE void promote(Atoms<Sum>& sums, Atoms<Partial>& partials, const ChunkScales& scales) {
  for_each_sum([&](int n, int m, int i) INLINED {
    Sum& sum = sums[n][m][i];
    const Partial partial = partials[n][m][i];
    sum = ChunkScales::kAny ? __fmaf_rn(partial, scales.at(n, m, i), sum) : sum + partial;
    partials[n][m][i] = 0;
  });
}

DEVICE void main_loop(auto& sums, auto& pipeline, int steps) {
  constexpr int kSlices = kOwnChunks * Slice::kPerChunk;
  constexpr int kPerGroup = Slice::kPerChunk / (kGroups > 0 ? kGroups : 1);
  const auto ends_group = [](int slice) INLINED { return (slice + 1) % kPerGroup == 0; };
  Slice slices[2];
  ChunkScales scales[2];
  const auto prepare = [&](int slice) INLINED {
    if (slice == 0) pipeline.advance();
    const int at = chunk_at(pipeline.stage(), slice / Slice::kPerChunk);
    const int index = slice % Slice::kPerChunk;
    slices[slice % 2].read(at, index);
    if (ChunkScales::kAny && ends_group(slice)) scales[slice % 2].read(at, index / kPerGroup);
    pipeline.fetch(slice);
  };

  prepare(0);
#pragma unroll 1
  do {
    Atoms<Partial> partials = {};
    unrolled<kSlices>([&](int slice) INLINED {
      prepare((slice + 1) % kSlices);
      if constexpr (kPromotes) {
        slices[slice % 2].multiply(partials);
        if (ends_group(slice)) promote(sums, partials, scales[slice % 2]);
      } else {
        slices[slice % 2].multiply(sums);
      }
    });
  } while (--steps > 0);
  pipeline.drain();
}

}  // namespace gemmsmith::mma
