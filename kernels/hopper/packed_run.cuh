// A thread's share of `kRunElements` of a tile of packed weights, decoded for its multiplies.
#pragma once

#include "hopper/packed_row.cuh"

namespace gemmsmith::hopper {

struct PackedRun {
  static constexpr int kSlices = kRunElements * A::kBits / 256;

  DEVICE PackedRun(const PackedRow (&rows)[2], int run) {
    fill(rows, run, [](const PackedRow& row, int slice) { return decode_slice(row, slice); });
    if (!kHasRareScales || !__any_sync(kAllLanes, is_rare(rows[0]) | is_rare(rows[1]))) return;
    fill(rows, run, [](const PackedRow& row, int slice) { return decode_slice<true>(row, slice); });
  }

  Words<4> slices[kSlices];

 private:
  DEVICE void fill(const PackedRow (&rows)[2], int run, auto decode) {
#pragma unroll
    for (int i = 0; i < 2 * kSlices; ++i) {
      uint2 words = decode(rows[i % 2], run * kSlices + i / 2);
      // Or else it sinks among the multiplies.
      if constexpr (kScratch > 0) asm volatile("" : "+r"(words.x), "+r"(words.y));
      slices[i / 2].of[i % 2] = words.x;
      slices[i / 2].of[i % 2 + 2] = words.y;
    }
  }
};

}  // namespace gemmsmith::hopper
