// Where each element of a tensor lies in its buffer, as the public headers describe it.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/setup.h"

namespace gemmsmith::harness {

/// Elements of K, and rows of B, under one block scale.
constexpr std::int64_t kScaleBlock = 128;

/// The rows, and the columns, that one scale covers.
constexpr std::int64_t rows_per_scale(Granularity x) {
  if (x == Granularity::none || x == Granularity::tensor) return INT64_MAX;
  return x == Granularity::block_128x128 ? kScaleBlock : 1;
}
constexpr std::int64_t columns_per_scale(Granularity x) {
  return x == Granularity::block_1x128 || x == Granularity::block_128x128 ? kScaleBlock : INT64_MAX;
}
/// The scales along `size` elements, of which each covers `covered`.
constexpr std::int64_t count_scales(std::int64_t size, std::int64_t covered) {
  return covered == INT64_MAX ? 1 : (size + covered - 1) / covered;
}

/// One tensor, or one product's part of it, before any transposition. All counts are in elements.
struct Matrix {
  std::int64_t rows = 0, columns = 0;
  bool transposed = false;
  /// From one stored row to the next.
  std::int64_t stride = 0;
  /// Of the first element, from the start of the buffer.
  std::int64_t offset = 0;

  [[nodiscard]] std::int64_t stored_rows() const { return transposed ? columns : rows; }
  [[nodiscard]] std::int64_t stored_length() const { return transposed ? rows : columns; }
  [[nodiscard]] std::int64_t column_step() const { return transposed ? stride : 1; }
  [[nodiscard]] std::int64_t row_step() const { return transposed ? 1 : stride; }
  [[nodiscard]] std::int64_t at(std::int64_t row, std::int64_t column) const {
    return offset + row * row_step() + column * column_step();
  }
  /// Just past the last element.
  [[nodiscard]] std::int64_t end() const {
    return rows == 0 || columns == 0 ? offset : at(rows - 1, columns - 1) + 1;
  }
};

struct Dimension {
  std::int64_t size = 0, stride = 0;
  auto operator<=>(const Dimension&) const = default;
};

struct Placement {
  Type type = f32;
  /// A matrix that products share comes once.
  std::vector<Matrix> matrices{};
  /// Elements before the tensor's pointer, and in the whole buffer, guard bands included.
  std::int64_t origin = 0, size = 0;
  /// Steps through `matrices` along `batch` and `inner_batch`.
  std::int64_t batch_step = 0, inner_step = 0, inner_batch = 1;
  /// If not 0, the one matrix repeats after this many rows.
  std::int64_t period = 0;
  /// The same places as a list, in any order, unless each product has sizes of its own.
  std::vector<Dimension> dimensions{};

  [[nodiscard]] std::size_t bytes() const { return size * size_of(type); }
  /// Products are numbered with `inner_batch` varying fastest.
  [[nodiscard]] std::int64_t index(std::int64_t product) const {
    return product / inner_batch * batch_step + product % inner_batch * inner_step;
  }
  [[nodiscard]] const Matrix& of(std::int64_t product) const { return matrices[index(product)]; }
};

/// With no gaps, if `stride` is too small to leave any.
Matrix make_matrix(std::int64_t rows, std::int64_t columns, bool transposed, std::int64_t stride);

/// Matrices at the strides of `layout`. These three are misaligned as `setup` says of `slot`.
Placement place_strided(const Setup& setup, Slot slot, Type type, std::int64_t rows,
                        std::int64_t columns, const Layout& layout, std::int64_t batch = 1,
                        std::int64_t inner_batch = 1);
/// Last to first, and with only every other one misaligned, so that no stride describes them.
Placement place_apart(const Setup& setup, Slot slot, Type type, std::vector<Matrix> matrices);
/// With no gaps, and the last dimension innermost. The first gives the rows of its one matrix.
Placement place_dense(const Setup& setup, Slot slot, Type type,
                      const std::vector<std::int64_t>& shape);

}  // namespace gemmsmith::harness
