// How a launch's tiles spread over the multiprocessors.
#pragma once

#include <initializer_list>

#include "gpu/params.h"

namespace gemmsmith::hopper {

/// Clusters of that many `blocks`, where a multiprocessor has `places` for one.
constexpr int clusters_that_fit(int sms, int blocks, int places = 1) {
  if (blocks <= 2) return sms * places / blocks;
  // A larger one lies within a group. An H200 has these, and 8 of its 132 that belong to none.
  int clusters = 0;
  for (const int group : {8, 16, 16, 16, 16, 16, 18, 18}) clusters += group * places / blocks;
  return clusters * sms / 132;
}

/// Tiles are counted in clusters. Where only the device knows the sizes, these are expected values.
struct Grid {
  /// The rows of A in a tile and in all, and the products that have any.
  double tile_rows = 0, rows = 0, products = 0;
  double down = 0, across = 0, sms = 0;
  /// The tiles of the busiest multiprocessor, and those of the busiest place for a block on it.
  double waves = 0, rounds = 0;
  /// The share of the multiprocessors in use, and the blocks that each has at once.
  double busy = 0, sharing = 0;
  /// The blocks that start, and those of the next launch that find room beside them.
  double blocks = 0, spare = 0;
  /// Of elastic tiles: the share of their rows that they multiply, and the waves that a recut
  /// saves.
  double height = 1, saved = 0;
  /// Blocks that start early gather on the multiprocessors that are free, if several fit on one.
  bool crowds = false;

  [[nodiscard]] double tiles() const { return down * across; }
  [[nodiscard]] bool shares_b() const { return down > 1.01 * products; }
  [[nodiscard]] bool has_few_tiles_each() const {
    return down <= gpu::kMostElasticTiles * products;
  }
};

}  // namespace gemmsmith::hopper
