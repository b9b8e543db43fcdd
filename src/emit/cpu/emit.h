// A CPU kernel as LLVM IR, and the functions that it exports.
#pragma once

#include <cstdint>
#include <string>

#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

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
  /// The epilogue, from `sums` to D. There is one scale for each row and for each column.
  using Finish = void(const void* sums, void* d, std::int64_t d_stride, std::int64_t rows,
                      std::int64_t columns, const void* c, std::int64_t c_stride,
                      const float* scale_a, const float* scale_b, const void* bias);

  /// Null for an operand that is read where it lies.
  Pack *pack_a = nullptr, *pack_b = nullptr;
  Multiply* multiply = nullptr;
  /// Null if the sums are stored in D.
  Finish* finish = nullptr;
};

/// Defines the `EntryPoints` by their names, and calls nothing outside itself.
std::string emit(const KernelSpec& spec);

}  // namespace gemmsmith::cpu
