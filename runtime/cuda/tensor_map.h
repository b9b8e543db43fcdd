// Tensor maps encoded on the host.
#pragma once

#include <cstdint>

#include "core/call.h"
#include "hopper/params.h"

namespace gemmsmith::cuda {

/// An operand as it lies in memory: a batch of `lines` runs of `length` elements each.
struct Stored {
  const void* data;
  int element_bytes;
  std::uint64_t length, lines, inner_count, batch_count;
  /// In bytes. A dimension that has one element has a stride of 0.
  std::uint64_t line_stride, inner_stride, batch_stride;

  /// TMA needs the first element and every stride on 16 bytes.
  [[nodiscard]] bool addressable() const;
  /// A map that cuts starts 64 lines before the tensor, which must be an address too.
  [[nodiscard]] bool cuttable() const;
};

Stored stored(const View& view, Type type, bool transposed, std::int64_t rows, std::int64_t columns,
              std::int64_t inner_batch, std::int64_t batch);

/// What one copy moves. In shared memory a swizzled line takes 128 bytes, however short it is.
struct Box {
  int lines, line_bytes = 128;
  bool swizzled = true;
};

/// `rank` is 2, or 4 with the batch. A context must be current.
void encode(hopper::TensorMap& map, const Stored& tensor, int rank, Box box);

/// The same, of rank 5, for stores of fewer than 64 lines. The lines of its box have a dimension of
/// their own, which is only one box long, so TMA drops those that a store pushes past its end.
void encode_cutting(hopper::TensorMap& map, const Stored& tensor, int line_bytes);

/// The same for a gated B, whose box has runs of 8 gates and 8 ups by turns. Its rank is 5.
void encode_gated(hopper::TensorMap& map, const Stored& tensor, Gating gating, int lines);

}  // namespace gemmsmith::cuda
