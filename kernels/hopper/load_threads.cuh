// Loads one operand's share of a stage with a warpgroup of threads, into the layout that TMA would
// give it. This serves gathers and whatever else TMA cannot address.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

/// Fills the 16 bytes at `to` with `count` elements that lie `step` apart, and then zeros.
DEVICE void copy_elements(int to, const Element* from, i64 step, int count) {
  if constexpr (kElementBytes == 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) copy_async<4>(to + 4 * i, from + i * step, i < count ? 4 : 0);
  } else {
    constexpr int kPerWord = 4 / kElementBytes;
    u32 words[4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kPerWord; ++i, from += step) {
      if (i < count) words[i / kPerWord] |= u32{*from} << i % kPerWord * 8 * kElementBytes;
    }
    *shared_at<uint4>(to) = {words[0], words[1], words[2], words[3]};
  }
}

/// Calls `copy(to, from, count)` for each of this thread's 16-byte units of a stage.
template <class Side, int kUnroll, class Copy>
DEVICE void for_each_unit(const Params& p, const Matrix<const Element>& matrix, const Work& work,
                          int step, const Ring& ring, Copy copy) {
  constexpr int kPerUnit = 16 / kElementBytes, kPasses = ceil_div(Side::kRows, 16);
  // Neighbouring threads read neighbouring addresses, also when the copy transposes.
  constexpr bool kTransposes = Side::kTransposed && !kMnMajor<Side>;
  const u32 thread = producer_thread();
  const int unit = kTransposes ? thread / 16 : thread % 8;
  const int line = kTransposes ? thread % 16 : thread / 8;
#pragma unroll 1
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const int k0 = (step * kChunks + chunk) * kChunkElements;
    const int to = ring.tile_at<Side>(chunk) + swizzled(line, unit);
#pragma unroll kUnroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if constexpr (kMnMajor<Side>) {
        const int k = k0 + pass % 4 * 16 + line;
        const int row = work.origin[Side::kId] + pass / 4 * 64 + unit * kPerUnit;
        copy(to + pass * 16 * 128, matrix.data + k * matrix.column + row,
             k < work.k ? clamp(work.end[Side::kId] - row, 0, kPerUnit) : 0);
      } else if (Side::kRows % 16 == 0 || pass * 16 + line < Side::kRows) {
        const int k = k0 + unit * kPerUnit, row = row_of<Side::kId>(p, work, pass * 16 + line);
        copy(to + pass * 16 * 128,
             matrix.data + (kTransposes ? k * matrix.column + row : row * matrix.row + k),
             row >= 0 ? clamp(work.k - k, 0, kPerUnit) : 0);
      }
    }
  }
}

/// Called by all producers. It uses the widest copy that the operand's alignment allows.
template <class Side>
DEVICE void load_by_threads(const Params& p, const Matrix<const Element>& matrix, const Work& work,
                            int step, const Ring& ring) {
  constexpr bool kContiguous = !Side::kTransposed || kMnMajor<Side>;
  const i64 stride_bytes = (Side::kTransposed ? matrix.column : matrix.row) * kElementBytes;
  if (kContiguous && (Side::kLoad == Load::aligned || is_aligned(matrix.data, stride_bytes, 16))) {
    for_each_unit<Side, 8>(p, matrix, work, step, ring, [](int to, const Element* from, int count) {
      copy_async<16>(to, from, count * kElementBytes);
    });
  } else if (kContiguous && is_aligned(matrix.data, stride_bytes, 4)) {
    for_each_unit<Side, 1>(p, matrix, work, step, ring, [](int to, const Element* from, int count) {
#pragma unroll
      for (int at = 0; at < 16; at += 4) {
        copy_async<4>(to + at, from + at / kElementBytes, clamp(count * kElementBytes - at, 0, 4));
      }
    });
  } else {
    for_each_unit<Side, 1>(p, matrix, work, step, ring,
                           [&](int to, const Element* from, int count) {
                             copy_elements(to, from, kContiguous ? 1 : matrix.column, count);
                           });
  }
}

}  // namespace gemmsmith::hopper
