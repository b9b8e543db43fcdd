#include "cpu/grid.h"

#include <algorithm>

#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

// The length of `parts` equal parts: a whole number of register tiles, unless that passes `most`.
std::int64_t part_length(std::int64_t size, std::int64_t parts, std::int64_t unit, int most) {
  return std::min<std::int64_t>(round_up(ceil_div(size, parts), unit), most);
}

// The share of the threads' time spent on blocks, and not on waiting for the last of them.
double occupancy(std::int64_t blocks, int threads) {
  return static_cast<double>(blocks) / static_cast<double>(round_up(blocks, threads));
}

}  // namespace

Grid::Grid(const KernelSpec& spec, const Shape& shape, int threads) : shape_(shape) {
  constexpr double kGoodOccupancy = 0.95;
  if (shape.m == 0 || shape.n == 0) return;
  std::int64_t down = ceil_div(shape.m, spec.tile.m);
  std::int64_t across = ceil_div(shape.n, spec.tile.n);
  const std::int64_t most_down = ceil_div(shape.m, kStripRows);
  const Matmul& p = spec.problem;
  const std::int64_t unit =
      writes_scales(p) ? inseparable_rows(p) : inseparable_rows(p) * spec.row_unit();
  const std::int64_t most_across = ceil_div(shape.n, unit);
  // Each cut makes one operand be read again, so the longer side is cut.
  while (occupancy(down * across, threads) < kGoodOccupancy) {
    const bool can_cut_rows = down < most_down;
    if (across < most_across && (!can_cut_rows || shape.n * down > shape.m * across)) {
      ++across;
    } else if (can_cut_rows) {
      ++down;
    } else {
      break;
    }
  }
  height_ = part_length(shape.m, down, kStripRows, spec.tile.m);
  width_ = part_length(shape.n, across, unit, spec.tile.n);
  down_ = ceil_div(shape.m, height_);
  across_ = ceil_div(shape.n, width_);
}

Block Grid::operator[](std::int64_t index) const {
  if (size() == 1) return {{0, shape_.m}, {0, shape_.n}};
  const std::int64_t row = index % down_ * height_;
  const std::int64_t column = index / down_ * width_;
  return {{row, std::min(height_, shape_.m - row)}, {column, std::min(width_, shape_.n - column)}};
}

}  // namespace gemmsmith::cpu
