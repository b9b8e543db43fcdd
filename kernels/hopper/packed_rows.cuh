// A thread's share of a tile of packed weights: a quarter of two rows, which it decodes in
// registers to what the tensor core takes as Left.
#pragma once

#include "gpu/codes.cuh"
#include "hopper/decode.cuh"
#include "hopper/fragment.cuh"
#include "hopper/load_packed.cuh"

namespace gemmsmith::hopper {

class PackedRows {
 public:
  DEVICE void read(const Consumer& self, const Ring& ring, int chunk, int slab) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 row = row_in_stage(self.left(slab, half)), within = row % Packed::kRows;
      const int tile = ring.stage_at() + packed_tile_at(row / Packed::kRows, chunk);
      Row& own = rows_[half];
      own.codes = shared_at<Codes>(tile + within * Packed::kRowBytes)[lane() % 4];
      own.scales = shared_at<Scales>(tile + Packed::kScalesAt)[within];
      if (Packed::kHasZeros) own.zeros = shared_at<Zeros>(tile + Packed::kZerosAt)[within];
    }
  }

  DEVICE float scale(int half, int group) const { return widen(rows_[half].scales[group]); }

  /// What meets the chunk's `index`th 16 elements of K.
  DEVICE Words<4> slice(int index) const {
    Words<4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Row& row = rows_[i % 2];
      const int group = index * Packed::kGroups / 8;
      words.of[i] = pair<Packed::Code>(row, 2 * index + i / 2, group);
      if constexpr (kScalesWeights) {
        words.of[i] = times(B::Type{}, words.of[i], scale_pair(row.scales, group));
      }
    }
    return words;
  }

 private:
  struct alignas(16) Codes {
    u32 of[B::kBits];
  };
  using Scales = Record<Packed::Scale, Packed::kGroups>;
  using Zeros = Record<Int8, Packed::kGroups>;

  struct Row {
    Codes codes;
    Scales scales;
    Zeros zeros;
  };

  /// A gated tile has runs of 8 gates and of their 8 ups by turns, which the packed form has not.
  static DEVICE u32 row_in_stage(u32 row) {
    const u32 column = row / 16 * 8 + row % 8, up = row / 8 % 2;
    if constexpr (kGating == Gating::halves) return (column / 64 * 2 + up) * 64 + column % 64;
    return kGating == Gating::interleaved ? 2 * column + up : row;
  }

  template <class Code>
  static DEVICE u32 pair(const Row& row, int index, int group) {
    if constexpr (requires(Code code) { code.bits; }) {
      return decode(BytePair{row.codes.of[index / 2], index % 2}, Code{}, B::Type{});
    } else {
      const u32 offset = offset_for(B::Type{}, Packed::kHasZeros ? row.zeros[group].bits : 8);
      return decode_nibbles(Code{}, B::Type{}, row.codes.of[index / 4], index % 4, offset);
    }
  }

  /// A group's scale in both halves of a word.
  static DEVICE u32 scale_pair(const Record<E8m0, 4>& scales, int group) {
    // In bf16, the top bit of the mantissa makes 2^-127 of 0, and a NaN of 255.
    const u32 word = scales.units[0];
    const u32 ends = ~((((word ^ word >> 1) & 0x7f7f7f7f) + 0x7f7f7f7f)) & 0x80808080;
    const u32 both = __byte_perm(ends, word, group / 2 ? 0x7362 : 0x5140) >> 1;
    return twice_half(both, group % 2);
  }
  static DEVICE u32 scale_pair(const Record<E4m3, 8>& scales, int group) {
    const BytePair bytes{scales.units[group / 4], group / 2 % 2};
    return twice_half(decode(bytes, E4m3{}, B::Type{}), group % 2);
  }
  template <class T>
  static DEVICE u32 scale_pair(const T& scales, int group) {
    return twice_half(scales.units[group / 2], group % 2);
  }

  static DEVICE u32 twice_half(u32 word, int half) {
    const u16 bits = BytePair{word, half}.bits();
    asm("mov.b32 %0, {%1, %1};" : "=r"(word) : "h"(bits));
    return word;
  }

  Row rows_[2];
};

}  // namespace gemmsmith::hopper
