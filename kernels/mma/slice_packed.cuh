// A warp's operands for 32 of K, where B is packed. Its codes are decoded in registers, just before
// they are multiplied. It follows the vendor's layout, which the emitter puts first.
#pragma once

#include "mma/source_packed.cuh"

namespace gemmsmith::mma {

class Slice {
 public:
  static constexpr int kPerChunk = 4;

  /// Whole runs of 8 rows leave the swizzle as it is.
  DEVICE void read(int chunk_at, int index) {
    const u32 quarter = factor_quarter(), b_row = warp_n() + factor_row();
    const int b_at =
        address_in_chunk<B>(chunk_at, b_row, (quarter * kPerChunk + index) * sizeof(Codes::words));
#pragma unroll
    for (int i = 0; i < kAtomsN * kLaneRows; ++i) {
      const int down = i * (kAtomN / kLaneRows);
      b_[i].words = *shared_at<decltype(Codes::words)>(b_at + down * 128);
      b_[i].read_group(chunk_at, b_row + down, index * Packed::kGroups / kPerChunk);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 k = 32 * index + 8 * i + 2 * quarter;
      const int a_at = address_in_chunk<A>(chunk_at, warp_m() + factor_row(), k);
#pragma unroll
      for (int m = 0; m < kAtomsM; ++m) a_[m].of[i] = pair_of_a<A::Type>(a_at + m * kAtomM * 128);
    }
  }

  DEVICE void multiply(Atoms<Partial>& sums) const {
#pragma unroll
    for (int n = 0; n < kAtomsN; ++n) {
      Words<4> weights[kLaneRows];
#pragma unroll
      for (int i = 0; i < 4 * kLaneRows; ++i) {
        weights[i / 4].of[i % 4] = b_[n * kLaneRows + i / 4].pair<Packed::Code>(i % 4);
      }
#pragma unroll
      for (int m = 0; m < kAtomsM; ++m) multiply_pairs(sums[n][m], weights, a_[m]);
    }
    end_slice();
  }

 private:
  /// FP8 becomes f16, so that every chip can take it.
  template <class T>
  static DEVICE u32 pair_of_a(int at) {
    if constexpr (sizeof(T) == 1) {
      return decode_bytes(T{}, F16{}, *shared_at<u16>(at));
    } else {
      return *shared_at<u32>(at);
    }
  }

  /// A lane's four pairs of one row.
  struct Codes {
    /// Scales that no sum takes multiply the weights, and a slice then has two.
    static constexpr bool kScaled = kGroups == 0;
    static_assert(!kScaled || Packed::kGroups == 2 * kPerChunk);

    DEVICE void read_group(int chunk_at, u32 row, int group) {
      offset = Packed::kHasZeros ? *shared_at<u32>(group_offset_at(chunk_at, group, row))
                                 : offset_for(B::Type{}, 8);
#pragma unroll
      for (int i = 0; kScaled && i < 2; ++i) {
        scales[i] = *shared_at<u32>(group_scale_at(chunk_at, group + i, row));
      }
    }

    template <class Code>
    DEVICE u32 pair(int i) const {
      if constexpr (requires(Code code) { code.bits; }) {
        return decode_bytes(Code{}, B::Type{}, words.of[i / 2] >> i % 2 * 16);
      } else {
        const u32 values = decode_nibbles(Code{}, B::Type{}, words.of[0], nibble_of(i), offset);
        return kScaled ? times(B::Type{}, values, scales[i / 2]) : values;
      }
    }

    Words<B::kBits / 4> words;
    u32 offset, scales[2];
  };

  Codes b_[kAtomsN * kLaneRows];
  Words<4> a_[kAtomsM];
};

}  // namespace gemmsmith::mma
