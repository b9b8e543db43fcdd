// What a thread reads of one row of a tile of packed weights. The emitter chooses the file that has
//     decode_slice(row, slice)   its two words of Left, for the chunk's `slice`th multiply
//     is_rare(row)               whether that needs its slower form, `decode_slice<true>`
//     scale_of_sums(row, group)  what is then left to apply, for each of `kSumGroups`
#pragma once

#include "gpu/codes.cuh"
#include "hopper/fragment.cuh"
#include "hopper/load_packed.cuh"

namespace gemmsmith::hopper {

struct PackedRow {
  /// The codes lie as a multiply of 16 bits deals them out. For one of 8, a lane takes half of what
  /// two lanes would.
  static constexpr int kQuarters = 16 / A::kBits;
  struct alignas(16) Quarter {
    u32 of[B::kBits];
  };
  using Scales = Record<Packed::Scale, Packed::kGroups>;
  using Zeros = Record<Int8, Packed::kGroups>;

  /// Where a thread's first row has each part. Worked out in each step, these would cost as much
  /// as decoding a slice.
  struct Place {
    DEVICE explicit Place(const Consumer& self)
        : codes(kept(offset_of(self.left(0, 0), Packed::kRowBytes) +
                     lane() * kQuarters % 4 * sizeof(Quarter))),
          scales(kept(offset_of(self.left(0, 0), sizeof(Scales)))),
          zeros(Packed::kHasZeros ? kept(offset_of(self.left(0, 0), sizeof(Zeros))) : 0),
          bytes(kQuarters > 1 ? kept(lane() % 4 < 2 ? 0x6420 : 0x7531) : 0) {}

    u32 codes, scales, zeros;
    /// Selects the even bytes of two words for lanes 0 and 1 of a row, and else the odd ones.
    u32 bytes;
  };

  DEVICE void read(const Ring& ring, const Place& own, int chunk, int slab, int half) {
    const auto at = [&](int part, u32 first, u32 row_bytes) {
      const int further = offset_of(slab * 64 + half * 8, row_bytes);
      return ring.stage_at() + packed_tile_at(0, chunk) + part + first + further;
    };
    scales = *shared_at<Scales>(at(Packed::kScalesAt, own.scales, sizeof(Scales)));
    if (Packed::kHasZeros)
      zeros = *shared_at<Zeros>(at(Packed::kZerosAt, own.zeros, sizeof(Zeros)));
#pragma unroll
    for (int i = 0; i < kQuarters; ++i) {
      quarters[i] = shared_at<Quarter>(at(0, own.codes, Packed::kRowBytes))[i];
    }
    own_bytes = own.bytes;
  }

  DEVICE u32 zero_point(int group) const { return Packed::kHasZeros ? zeros[group].bits : 8; }

  Quarter quarters[kQuarters];
  Scales scales;
  Zeros zeros;
  u32 own_bytes;

 private:
  /// Of a row's entry in one part of its tile, from that part in a stage's first tile. `index`
  /// counts as `Consumer::left` does, and its slab and half add the same in every thread.
  static DEVICE u32 offset_of(u32 index, u32 row_bytes) {
    const u32 row = row_in_stage(index);
    return packed_tile_at(row / Packed::kRows, 0) - B::kAt + row % Packed::kRows * row_bytes;
  }

  /// A gated tile has runs of 8 gates and of their 8 ups by turns, which the packed form has not.
  static DEVICE u32 row_in_stage(u32 index) {
    const u32 column = index / 16 * 8 + index % 8, up = index / 8 % 2;
    if constexpr (kGating == Gating::halves) return (column / 64 * 2 + up) * 64 + column % 64;
    return kGating == Gating::interleaved ? 2 * column + up : index;
  }
};

}  // namespace gemmsmith::hopper
