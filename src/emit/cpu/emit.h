// A CPU kernel as LLVM IR, and the functions that it exports.
#pragma once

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

/// Strides count bytes, and `depth` counts elements of K. No size is 0.
struct EntryPoints {
  /// Converts `rows` rows of A, or up to a span of B's, to words in scratch memory.
  using Pack = void(void* packed, const void* source, std::int64_t stride, std::int64_t rows,
                    std::int64_t depth);
  /// Multiplies a strip of A by up to a span of B. The products are added to `sums`, or replace
  /// them if `first` is not 0. Block scales lie as [row][chunk] and [chunk][column of the span].
  /// While it reads a stored row of a streamed B, it prefetches `pace / kFullPace` of the same
  /// row of the span at `ahead`.
  using Multiply = void(void* sums, const void* a, const void* b, std::int64_t rows,
                        std::int64_t columns, std::int64_t depth, std::int64_t first,
                        std::int64_t b_stride, const float* scale_a, const float* scale_b,
                        const void* ahead, std::int64_t pace);
  static constexpr std::int64_t kFullPace = 256;
  /// The epilogue, from `sums` to those rows and columns of D. There is one scale for each row,
  /// and one for each sum in a row. `matrices` has an entry for each `Role`.
  using Finish = void(void* sums, const float* scale_a, const float* scale_b,
                      const Matrix* matrices, std::int64_t first_row, std::int64_t rows,
                      std::int64_t first_column, std::int64_t columns);

  /// Null for an operand that is read where it lies.
  Pack *pack_a = nullptr, *pack_b = nullptr;
  Multiply* multiply = nullptr;
  /// Null if the sums are stored in D.
  Finish* finish = nullptr;
};

/// Defines the `EntryPoints` by their names, and calls nothing outside itself.
std::string emit(const KernelSpec& spec);

/// Both take the part of x that one scale covers.
struct QuantizerSteps {
  void (*measure)(float* scale, const void* x, std::int64_t x_stride, std::int64_t rows,
                  std::int64_t columns) = nullptr;
  void (*quantize)(const float* scale, const void* x, std::int64_t x_stride, std::int64_t rows,
                   std::int64_t columns, void* q, std::int64_t q_stride) = nullptr;
};

/// Defines the `QuantizerSteps` in the same way. They serve every granularity and size.
std::string emit_quantizer(const Isa& isa, Type x, Type q);

}  // namespace gemmsmith::cpu
