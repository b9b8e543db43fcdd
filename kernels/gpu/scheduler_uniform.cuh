// Deals out the tiles of products that all have one size, which the host knows.
#pragma once

#include "gpu/work.cuh"

namespace gemmsmith::gpu {

class Scheduler {
 public:
  static constexpr bool kReadsMemory = false;

  DEVICE bool next(const Params& p, Work& work) {
    if (kPersistent ? index_ >= p.tiles : started_) return false;
    int index = index_;
    index_ += gridDim.x / kCluster;
    started_ = true;

    work.end[kA] = kFixedM ? kFixedM : p.m;
    work.end[kB] = kFixedN ? kFixedN : p.n;
    work.k = kFixedK ? kFixedK : p.k;
    if constexpr (kFixedM && kFixedM <= A::kRows && kFixedN <= B::kRows) {
      work.product = index;
      work.place({0, 0}, 0);
    } else if (kElastic && index < p.recut_columns * p.recut_band.value) {
      const int column = index / p.recut_band;
      work.end[kA] = p.band.value * A::kRows;
      work.place({index - column * p.recut_band.value, column}, 0, A::kFewestRows);
    } else {
      if (kElastic) index -= p.recut_columns;
      work.product = kAddressing == Addressing::single ? 0 : index / p.product_tiles;
      index -= work.product * p.product_tiles.value;
      work.place(tile_at(index, p.tiles_m, p.tiles_n, p.band_tiles, p.band, p.last_band), 0);
    }
    return true;
  }

 private:
  u32 index_ = block_rank() / kCluster;
  bool started_ = false;
};

}  // namespace gemmsmith::gpu
