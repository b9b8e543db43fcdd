// What the cost models of all GPUs have in common.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/matmul.h"

namespace gemmsmith::gpu {

struct Estimate {
  double microseconds = 0;
  /// Tiles in all, and the multiprocessors that they keep busy.
  double tiles = 0, sms = 0;
  /// What bounds it, such as "memory".
  std::string_view bound;
};

/// A maximum with its corners rounded, since bounds that lie close together add to each other.
template <class... Terms>
double soft_max(Terms... terms) {
  return std::sqrt(std::sqrt((((terms * terms) * (terms * terms)) + ...)));
}

inline double tiles_over(double size, double side) { return std::ceil(size / side); }

/// The rows of A in all, the products that have any, and their rows of tiles.
struct Rows {
  double count, products, tiles;
};

inline Rows expected_rows(const Matmul& p, double m, int tile_m) {
  const double batch = std::max<double>(p.batch.max * p.inner_batch, 1);
  const double mean = p.ragged == Ragged::m_runs ? m / batch : m;
  if (!is_ragged(p)) return {batch * mean, batch, batch * tiles_over(m, tile_m)};
  if (p.ragged == Ragged::m_runs) {
    // Both follow the routings that tests/plan/expected_rows_test.cpp draws.
    const double root = (1 + mean / 4) * (1 + mean / 4), products = batch * (1 - 1 / (root * root));
    const double r = mean / tile_m;
    return {m, products, products + batch * r * r * r * r / (r * r * (r + 0.5) + 0.7)};
  }
  // Some products are empty, and the others waste half a tile on average.
  const double products = batch * mean / std::sqrt(1 + mean * mean);
  return {batch * mean, products, products * soft_max(0.97, mean / tile_m + 0.5)};
}

inline double expected_waves(const Matmul& p, double tiles, double at_once) {
  return is_ragged(p) ? std::max(tiles / at_once + 0.5, 1.0) : tiles_over(tiles, at_once);
}

}  // namespace gemmsmith::gpu
