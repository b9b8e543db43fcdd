// A tensor seen as a matrix, with a row for each patch of the batch and a column for each feature.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/block.h"
#include "ops/conv/patches.h"

namespace gemmsmith::cpu {

class PatchMatrix {
 public:
  static PatchMatrix fine(const Patches& p);
  /// In these two, each position is a patch.
  static PatchMatrix coarse(const Patches& p);
  static PatchMatrix fine_positions(const Patches& p);

  [[nodiscard]] std::int64_t rows(std::int64_t batch) const {
    return batch * grid_[0] * grid_[1] * grid_[2];
  }
  [[nodiscard]] std::int64_t columns() const { return channels_ * taps(); }
  [[nodiscard]] std::int64_t taps() const { return kernel_[0] * kernel_[1] * kernel_[2]; }
  [[nodiscard]] std::int64_t channel_of(std::int64_t column) const {
    return weight_channels_last_ ? column % channels_ : column / taps();
  }

  /// `packed` holds the block row after row, with no gaps.
  void read(const void* tensor, const Block& block, std::byte* packed) const;
  void write(void* tensor, const Block& block, const std::byte* packed) const;

  /// Whether any element lies outside all patches.
  [[nodiscard]] bool has_remainder() const;
  /// Zeroes those of one sample.
  void clear_remainder(void* tensor, std::int64_t sample) const;

 private:
  using Axes = std::array<std::int64_t, 3>;

  PatchMatrix(const Patches& p, std::int64_t channels, const Axes& size, const Axes& kernel);

  /// An element's offset in the tensor is the sum of these.
  [[nodiscard]] std::int64_t row_offset(std::int64_t row) const;
  [[nodiscard]] std::int64_t column_offset(std::int64_t column) const;

  /// Calls `move(offset in the tensor, offset in the packed block, size)`, all in bytes.
  template <class Move>
  void each_element(const Block& block, Move move) const;

  std::int64_t element_bytes_, channels_;
  bool channels_last_, weight_channels_last_;
  Axes size_, kernel_, grid_{}, steps_{};
  std::int64_t channel_step_ = 0, sample_step_ = 0;
};

}  // namespace gemmsmith::cpu
