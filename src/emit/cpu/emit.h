// A CPU kernel as LLVM IR, and the functions that it exports.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

/// Strides count bytes. It has no initialisers, as clearing the absent ones slows a tiny launch.
struct Matrix {
  const std::byte* data;
  std::int64_t row, column;

  [[nodiscard]] const std::byte* at(std::int64_t i, std::int64_t j) const {
    return data + i * row + j * column;
  }
  /// For an output.
  [[nodiscard]] std::byte* writable(std::int64_t i, std::int64_t j) const {
    return const_cast<std::byte*>(at(i, j));
  }
};

/// What is the same for all the strips of A that meet one span of B. Strides count bytes.
struct Sweep {
  const void* b;
  /// Block scales, as [stretch][column of the span].
  const float* scale_b;
  std::int64_t columns, depth;
  /// Unless this is 0, the products replace the sums, and are not added to them.
  std::int64_t first;
  /// Those of A and B count only for an operand that is read where it lies.
  std::int64_t a_stride, b_stride, sums_stride, scale_b_stride;
  /// A span lies in memory as runs of `run_bytes`, `b_stride` apart. While a strip reads a run of a
  /// streamed B, it prefetches `pace / kFullPace` of the same run of the next span. Under each word
  /// of a panel, it prefetches that many of the next span's runs.
  std::int64_t run_bytes, pace;
  /// For packed weights that are streamed, `b` is a tile, and `b_stride` leads to the next slab's.
  /// The span starts at this row of it.
  std::int64_t first_row;
  static constexpr int kPaceBits = 24;
  static constexpr std::int64_t kFullPace = std::int64_t{1} << kPaceBits;
};

/// What the epilogue takes that is the same for a whole block.
struct Ending {
  /// One for each `Role`.
  const Matrix* matrices;
  /// One for each sum in a row.
  const float* scale_b;
  /// As in `KernelSpec`.
  std::int64_t sums_stride, up_offset;
  float alpha, beta;
};

/// Strides count bytes, and `depth` counts elements of K. No size is 0.
struct EntryPoints {
  /// Converts `rows` rows of A, or up to a span of B's, to words in scratch memory. `first_row` is
  /// as in `Sweep`.
  using Pack = void(void* packed, const void* source, std::int64_t stride, std::int64_t rows,
                    std::int64_t depth, std::int64_t first_row);
  /// Multiplies a strip of A by up to a span of B, and prefetches from the span at `ahead`. A's
  /// block scales lie as [row][stretch].
  using Multiply = void(const Sweep* sweep, void* sums, const void* a, const float* scale_a,
                        const void* ahead);
  /// The epilogue, from `sums` to those rows and columns of D. There is one scale for each row.
  using Finish = void(const Ending* ending, void* sums, const float* scale_a,
                      std::int64_t first_row, std::int64_t rows, std::int64_t first_column,
                      std::int64_t columns);

  /// Null for an operand that is read where it lies.
  Pack *pack_a = nullptr, *pack_b = nullptr;
  /// For strips of 1, 2, ... rows, with the names `multiply_1`, `multiply_2`, ...
  std::array<Multiply*, kStripRows> multiply{};
  Finish* finish = nullptr;
};

/// Defines the `EntryPoints` by their names, and calls nothing outside itself.
std::string emit(const KernelSpec& spec);

}  // namespace gemmsmith::cpu
