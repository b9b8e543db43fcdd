// Brings packed weights to shared memory: their codes as they are, and each group's scale and zero
// point ready for use. src/core/packing.h describes the tiles.
#pragma once

#include "gpu/codes.cuh"
#include "mma/block_scales.cuh"

namespace gemmsmith::mma {

/// The first tile of the slab that holds one of B's rows.
DEVICE const u8* slab_of(const Params& p, const Work& work, u32 row) {
  const i64 tiles = i64{row / Packed::kRows} * ceil_div(work.k, kChunkElements);
  return locate<kB, const u8>(p, work).data + tiles * Packed::kBytes;
}

/// A source of bytes, as source_matrix.cuh describes.
class PackedSource {
 public:
  static constexpr bool kHasIndices = false;

  DEVICE PackedSource(const Params& p, const Work& work) : p_(p), work_(work) {}

  DEVICE const u8* row(int i) const {
    const int row = row_of<kB>(p_, work_, i);
    return row >= 0 ? slab_of(p_, work_, row) + row % Packed::kRows * Packed::kRowBytes : nullptr;
  }
  DEVICE i64 column(u32 byte) const {
    return i64{byte / Packed::kRowBytes} * Packed::kBytes + byte % Packed::kRowBytes;
  }
  DEVICE u32 k_end() const { return ceil_div(work_.k, kChunkElements) * Packed::kRowBytes; }
  DEVICE bool has_whole_granules() const { return true; }

 private:
  const Params& p_;
  const Work& work_;
};

/// Where a row's scale and its zero point lie for one group of a chunk. A scale that multiplies
/// sums is an FP32, and one that multiplies weights is a pair.
DEVICE int group_scale_at(int chunk_at, int group, u32 row) {
  return scale_at<B>(chunk_at, group * B::kRows + row);
}
DEVICE int group_offset_at(int chunk_at, int group, u32 row) {
  return chunk_at + kZerosAt + (group * B::kRows + row) * 4;
}

/// Each thread takes whole rows, and converts what it has held in registers for a step.
class GroupLoader {
 public:
  static constexpr bool kAsync = false;

  DEVICE GroupLoader(const Params& p, const Work& work)
      : chunks_(ceil_div(work.k, kChunkElements)) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = own_row(pass) < B::kRows ? row_of<kB>(p, work, own_row(pass)) : -1;
      slabs_[pass] = row >= 0 ? slab_of(p, work, row) : nullptr;
      rows_[pass] = u32(row) % Packed::kRows;
    }
  }

  DEVICE void fetch(int step, int, int = 0, int = 1) {
    unrolled<kCopies>([&](int i) INLINED {
      const u32 chunk = chunk_index(step, i / kPasses), row = rows_[i % kPasses];
      const u8* tile = slabs_[i % kPasses] + i64{chunk} * Packed::kBytes;
      const Scales* scales = reinterpret_cast<const Scales*>(tile + Packed::kScalesAt) + row;
      const Zeros* zeros = reinterpret_cast<const Zeros*>(tile + Packed::kZerosAt) + row;
      const auto exists = [&](u32 at) INLINED { return slabs_[i % kPasses] && at < chunks_; };
      scales_[i] = exists(chunk) ? *scales : Scales{};
      if (Packed::kHasZeros) zeros_[i] = exists(chunk) ? *zeros : Zeros{};
      // One step is too short to hide the way from memory.
      constexpr int kAhead = kStages * kChunks;
      if (exists(chunk + kAhead)) {
        prefetch_to_l2(reinterpret_cast<const u8*>(scales) + kAhead * Packed::kBytes);
      }
    });
  }

  DEVICE void land(int, int stage) const {
    unrolled<kCopies>([&](int i) INLINED {
      const u32 row = own_row(i % kPasses);
      const int at = chunk_at(stage, i / kPasses);
#pragma unroll
      for (int group = 0; group < Packed::kGroups; ++group) {
        if (row >= B::kRows) break;
        const float scale = widen(scales_[i][group]);
        *shared_at<u32>(group_scale_at(at, group, row)) =
            kGroups > 0 ? to_bits(scale) : pack<B::Type>(scale, scale);
        if (Packed::kHasZeros) {
          *shared_at<u32>(group_offset_at(at, group, row)) =
              offset_for(B::Type{}, zeros_[i][group].bits);
        }
      }
    });
  }

 private:
  using Scales = Record<Packed::Scale, Packed::kGroups>;
  using Zeros = Record<Int8, Packed::kGroups>;

  static constexpr int kPasses = ceil_div(B::kRows, kTeamThreads), kCopies = kOwnChunks * kPasses;
  static DEVICE u32 own_row(int pass) { return pass * kTeamThreads + member(); }

  const u8* slabs_[kPasses];
  u32 rows_[kPasses], chunks_;
  Scales scales_[kCopies];
  Zeros zeros_[kCopies];
};

}  // namespace gemmsmith::mma
