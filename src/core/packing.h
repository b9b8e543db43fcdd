// The packed form of quantised weights. It may change with any release, so all that depends on it
// asks here.
//
// A matrix is a list of tiles, each of 64 rows by one chunk of 128 of K. A slab's tiles follow one
// another along K, so a kernel reads long runs of memory, and finds all of a tile in one place:
//
//     codes    [row][place], two to a byte if they have 4 bits
//     scales   [row][group], as the checkpoint had them
//     zeros    [row][group], one byte each, if there are zero points
//
// NVFP4's overall scales follow the last tile, as one f32 for each row. What pads the rows to a
// slab, or K to a chunk, stands for finite numbers.
#pragma once

#include <array>
#include <cstdint>

#include "gemmsmith/problem.h"
#include "util/math.h"

namespace gemmsmith {

/// The alignment of the whole, in bytes.
constexpr int kPackedAlignment = 16;

constexpr bool is_nvfp4(const Packing& x) {
  return x.code == Code::e2m1 && x.scale == ScaleType::e4m3;
}

struct PackedForm {
  static constexpr int kRows = 64, kDepth = 128;

  constexpr explicit PackedForm(const Packing& x)
      : bits(x.code == Code::int4 || x.code == Code::e2m1 ? 4 : 8),
        groups(kDepth / x.group),
        scale_bytes(std::array{4, 2, 2, 1, 1}[static_cast<int>(x.scale)]),
        row_bytes(kDepth * bits / 8),
        scales_at(kRows * row_bytes),
        zeros_at(scales_at + kRows * groups * scale_bytes),
        tile_bytes(zeros_at + (x.zero_points ? kRows * groups : 0)),
        has_overall(is_nvfp4(x)) {}

  [[nodiscard]] constexpr std::int64_t slab_bytes(std::int64_t k) const {
    return ceil_div(k, kDepth) * tile_bytes;
  }
  [[nodiscard]] constexpr std::int64_t overall_at(std::int64_t n, std::int64_t k) const {
    return ceil_div(n, kRows) * slab_bytes(k);
  }
  [[nodiscard]] constexpr std::int64_t bytes(std::int64_t n, std::int64_t k) const {
    return overall_at(n, k) + (has_overall ? 4 * round_up(n, kRows) : 0);
  }

  /// The element of a chunk whose code has this place in its row.
  ///
  /// A tensor core gives each of four lanes one pair out of every 8 elements. Each quarter of the
  /// row is one lane's, in runs of four pairs. Two nibbles of a pair lie 16 bits apart, so that one
  /// mask leaves each in its half of a word. Pairs 0 and 2 share their bytes, as do 1 and 3, since
  /// a multiply of FP8 gives those to one lane.
  [[nodiscard]] constexpr int element_at(int place) const {
    const int pair = bits == 4 ? place % 2 * 2 + place / 2 % 2 : place / 2 % 4;
    const int odd = bits == 4 ? place / 4 % 2 : place % 2;
    return place / 8 % 4 * 32 + pair * 8 + place / 32 * 2 + odd;
  }

  /// Of a code, and of a row's chunk.
  int bits, groups, scale_bytes, row_bytes;
  /// Of a tile.
  int scales_at, zeros_at, tile_bytes;
  bool has_overall;
};

/// Throws `Error` unless some checkpoint's weights pack to it.
void validate(const Packing& x);

}  // namespace gemmsmith
