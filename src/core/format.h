// How an operand's numbers are stored. All that depends on an element's width, or on what a scale
// covers, asks here.
#pragma once

#include <cstdint>

#include "gemmsmith/problem.h"
#include "util/math.h"

namespace gemmsmith {

/// Elements of K, and rows of B, under one block scale.
constexpr int kScaleBlock = 128;

/// The factors that multiply an operand's elements. Each covers `rows` by `columns` of them.
struct Scales {
  /// All of the operand's rows or columns, however many.
  static constexpr int kAll = 0;

  bool present = false;
  Type type = f32;
  int rows = kAll, columns = kAll;

  /// Block scales change along a row. Those of A and B are therefore applied to partial sums, and
  /// the others in the epilogue.
  [[nodiscard]] constexpr bool are_blocks() const { return columns != kAll; }
  [[nodiscard]] constexpr bool are_one() const { return present && rows == kAll; }

  /// How many there are, down and across an operand.
  [[nodiscard]] constexpr std::int64_t down(std::int64_t size) const { return over(size, rows); }
  [[nodiscard]] constexpr std::int64_t across(std::int64_t size) const {
    return over(size, columns);
  }

 private:
  static constexpr std::int64_t over(std::int64_t size, int side) {
    // Launches come this way, and a division by a constant is far quicker.
    if (side == kScaleBlock) return ceil_div(size, kScaleBlock);
    return side == kAll ? 1 : side == 1 ? size : ceil_div(size, side);
  }
};

constexpr Scales scales_of(Granularity granularity) {
  switch (granularity) {
    case Granularity::tensor:
      return {.present = true};
    case Granularity::row:
      return {.present = true, .rows = 1};
    case Granularity::block_1x128:
      return {.present = true, .rows = 1, .columns = kScaleBlock};
    case Granularity::block_128x128:
      return {.present = true, .rows = kScaleBlock, .columns = kScaleBlock};
    default:
      return {};
  }
}

struct Format {
  Type type = bf16;
  /// Of one element.
  int bits = 16;
  Scales scales{};

  /// The whole bytes that hold `elements`.
  template <class Count>
  [[nodiscard]] constexpr Count bytes(Count elements) const {
    return (elements * bits + 7) / 8;
  }
  /// The elements that `bytes` hold.
  [[nodiscard]] constexpr int elements(int bytes) const { return bytes * 8 / bits; }
};

inline Format format_of(Type type, Granularity granularity = Granularity::none) {
  return {type, 8 * size_of(type), scales_of(granularity)};
}

}  // namespace gemmsmith
