// What a thread reads of one row of a tile of packed weights. The emitter chooses the file that has
//     decode_slice(row, slice)   its two words of Left, for the chunk's `slice`th multiply
//     scale_of_sums(row, group)  what is then left to apply, for each of `kSumGroups`
#pragma once

#include "gpu/codes.cuh"
#include "hopper/fragment.cuh"
#include "hopper/load_packed.cuh"

namespace gemmsmith::hopper {

struct PackedRow {
  /// `index` counts as `Consumer::left` does.
  DEVICE void read(const Ring& ring, int chunk, u32 index) {
    const u32 row = row_in_stage(index), within = row % Packed::kRows;
    const int tile = ring.stage_at() + packed_tile_at(row / Packed::kRows, chunk);
    const Quarter* all = shared_at<Quarter>(tile + within * Packed::kRowBytes);
#pragma unroll
    for (int i = 0; i < kQuarters; ++i) quarters[i] = all[lane() * kQuarters % 4 + i];
    scales = shared_at<Scales>(tile + Packed::kScalesAt)[within];
    if (Packed::kHasZeros) zeros = shared_at<Zeros>(tile + Packed::kZerosAt)[within];
  }

  DEVICE u32 zero_point(int group) const { return Packed::kHasZeros ? zeros[group].bits : 8; }

  /// The codes lie as a multiply of 16 bits deals them out. For one of 8, a lane takes half of what
  /// two lanes would.
  static constexpr int kQuarters = 16 / A::kBits;
  struct alignas(16) Quarter {
    u32 of[B::kBits];
  };
  using Scales = Record<Packed::Scale, Packed::kGroups>;
  using Zeros = Record<Int8, Packed::kGroups>;

  Quarter quarters[kQuarters];
  Scales scales;
  Zeros zeros;

 private:
  /// A gated tile has runs of 8 gates and of their 8 ups by turns, which the packed form has not.
  static DEVICE u32 row_in_stage(u32 index) {
    const u32 column = index / 16 * 8 + index % 8, up = index / 8 % 2;
    if constexpr (kGating == Gating::halves) return (column / 64 * 2 + up) * 64 + column % 64;
    return kGating == Gating::interleaved ? 2 * column + up : index;
  }
};

}  // namespace gemmsmith::hopper
