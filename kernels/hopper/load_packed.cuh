// Loads packed weights, whose tiles src/core/packing.h describes. They follow all of A in a stage,
// slab by slab and as they lie in memory, so one copy brings a slab's share of a step.
#pragma once

#include "hopper/block_scales.cuh"

namespace gemmsmith::hopper {

constexpr int kPackedSlabs = B::kRows / Packed::kRows;

/// Where one of them lies in a stage. Where B has two halves, slabs of gates and of ups take turns.
DEVICE int packed_tile_at(int slab, int chunk) {
  return B::kAt + (slab * kChunks + chunk) * Packed::kBytes;
}

/// Stands for the tiles past the end of N or K.
__device__ Words<4> blank_tile[Packed::kBytes / 16];

template <>
class Loader<B> {
 public:
  static DEVICE void prefetch_maps(const Params&) {}

  DEVICE void start_tile(const Params& p, const Work& work, bool) {
#pragma unroll
    for (int i = 0; i < kPackedSlabs; ++i) {
      const int row = kGating == Gating::halves
                          ? row_of<kB>(p, work, i / 2 * 2 * Packed::kRows + i % 2 * 8)
                          : row_of<kB>(p, work, i * Packed::kRows);
      slabs_[i] = row >> 6;
    }
    matrix_ = locate<kB, const u8>(p, work).data;
    chunks_ = ceil_div(work.k, kChunkElements);
  }

  static DEVICE int announced_bytes() { return kPackedSlabs * kChunks * Packed::kBytes; }

  template <Into kInto = Into::stage>
  DEVICE void load(const Params& p, const Work&, int step, const Ring& ring, bool leads) const {
    if (!leads || !elect()) return;
    const int first = step * kChunks, left = min(chunks_ - first, kChunks);
#pragma unroll
    for (int i = 0; i < kPackedSlabs; ++i) {
      const auto copy = [&](int chunk, const void* from, int tiles) {
        const int to = ring.stage_at() + packed_tile_at(i, chunk), bytes = tiles * Packed::kBytes;
        if constexpr (kInto == Into::l2) return bulk_prefetch(from, bytes, p.policies[kB]);
        bulk_load(shared_address(to), from, bytes, ring.full(), p.policies[kB]);
      };
      const int tiles = slabs_[i] < 0 ? 0 : left;
      if (tiles > 0) copy(0, matrix_ + (i64{slabs_[i]} * chunks_ + first) * Packed::kBytes, tiles);
#pragma unroll 1
      for (int chunk = tiles; chunk < kChunks; ++chunk) copy(chunk, blank_tile, 1);
    }
  }

 private:
  static_assert(Packed::kRows == 1 << 6);

  const u8* matrix_ = nullptr;
  /// Each slab's number in the matrix, or -1.
  int slabs_[kPackedSlabs] = {};
  int chunks_ = 0;
};

}  // namespace gemmsmith::hopper
