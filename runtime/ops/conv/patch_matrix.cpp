#include "ops/conv/patch_matrix.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace gemmsmith::cpu {

PatchMatrix::PatchMatrix(const Patches& p, std::int64_t channels, const Axes& size,
                         const Axes& kernel)
    : element_bytes_(size_of(p.type)),
      channels_(channels),
      channels_last_(p.channels_last),
      weight_channels_last_(p.weight_channels_last),
      size_(size),
      kernel_(kernel) {
  std::int64_t step = element_bytes_ * (channels_last_ ? channels : 1);
  for (int axis = 2; axis >= 0; --axis) {
    grid_[axis] = size[axis] / kernel[axis];
    steps_[axis] = step;
    step *= size[axis];
  }
  channel_step_ = channels_last_ ? element_bytes_ : step;
  sample_step_ = channels_last_ ? step : step * channels;
}

PatchMatrix PatchMatrix::fine(const Patches& p) { return {p, p.fine_channels, p.size, p.kernel}; }

PatchMatrix PatchMatrix::coarse(const Patches& p) {
  return {p, p.coarse_channels, {p.grid(0), p.grid(1), p.grid(2)}, {1, 1, 1}};
}

PatchMatrix PatchMatrix::fine_positions(const Patches& p) {
  return {p, p.fine_channels, p.size, {1, 1, 1}};
}

std::int64_t PatchMatrix::row_offset(std::int64_t row) const {
  std::int64_t offset = 0;
  for (int axis = 2; axis >= 0; row /= grid_[axis--]) {
    offset += row % grid_[axis] * kernel_[axis] * steps_[axis];
  }
  return offset + row * sample_step_;
}

std::int64_t PatchMatrix::column_offset(std::int64_t column) const {
  std::int64_t offset = channel_of(column) * channel_step_;
  std::int64_t tap = weight_channels_last_ ? column / channels_ : column;
  for (int axis = 2; axis >= 0; tap /= kernel_[axis--])
    offset += tap % kernel_[axis] * steps_[axis];
  return offset;
}

// A tile is tall enough to repay its offsets' divisions, and so narrow that the lines which its
// columns touch stay in the cache from one row to the next.
template <class Move>
void PatchMatrix::each_element(const Block& block, Move move) const {
  constexpr std::int64_t kTileRows = 256, kTileColumns = 16;
  std::array<std::int64_t, kTileRows> rows{};
  std::array<std::int64_t, kTileColumns> columns{};
  const auto move_tile = [&](Interval down, Interval across, auto size) {
    for (std::int64_t i = 0; i < down.size; ++i) {
      const std::int64_t packed = (down.first + i) * block.columns.size + across.first;
      for (std::int64_t j = 0; j < across.size; ++j) {
        move(rows[i] + columns[j], (packed + j) * size, size);
      }
    }
  };
  for (Interval down; down.end() < block.rows.size;) {
    down = {down.end(), std::min(kTileRows, block.rows.size - down.end())};
    for (std::int64_t i = 0; i < down.size; ++i)
      rows[i] = row_offset(block.rows.first + down.first + i);
    for (Interval across; across.end() < block.columns.size;) {
      across = {across.end(), std::min(kTileColumns, block.columns.size - across.end())};
      for (std::int64_t j = 0; j < across.size; ++j) {
        columns[j] = column_offset(block.columns.first + across.first + j);
      }
      if (element_bytes_ == 2) {
        move_tile(down, across, std::integral_constant<int, 2>{});
      } else {
        move_tile(down, across, std::integral_constant<int, 4>{});
      }
    }
  }
}

void PatchMatrix::read(const void* tensor, const Block& block, std::byte* packed) const {
  each_element(block, [=](std::int64_t there, std::int64_t here, auto size) {
    std::memcpy(packed + here, static_cast<const std::byte*>(tensor) + there, size);
  });
}

void PatchMatrix::write(void* tensor, const Block& block, const std::byte* packed) const {
  each_element(block, [=](std::int64_t there, std::int64_t here, auto size) {
    std::memcpy(static_cast<std::byte*>(tensor) + there, packed + here, size);
  });
}

bool PatchMatrix::has_remainder() const {
  return rows(1) * taps() < size_[0] * size_[1] * size_[2];
}

// In either layout, what lies past the patches along one axis has no gaps.
void PatchMatrix::clear_remainder(void* tensor, std::int64_t sample) const {
  const auto covered = [&](int axis) { return grid_[axis] * kernel_[axis]; };
  const auto clear_past = [&](std::byte* start, int axis) {
    std::memset(start + covered(axis) * steps_[axis], 0,
                (size_[axis] - covered(axis)) * steps_[axis]);
  };
  for (std::int64_t channel = 0; channel < (channels_last_ ? 1 : channels_); ++channel) {
    auto* volume =
        static_cast<std::byte*>(tensor) + sample * sample_step_ + channel * channel_step_;
    clear_past(volume, 0);
    for (std::int64_t z = 0; z < covered(0); ++z) {
      std::byte* plane = volume + z * steps_[0];
      clear_past(plane, 1);
      for (std::int64_t y = 0; y < covered(1); ++y) clear_past(plane + y * steps_[1], 2);
    }
  }
}

}  // namespace gemmsmith::cpu
