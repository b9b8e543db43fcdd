// Where each element of an operand lies in its buffer, as the public headers describe it.
#pragma once

#include <cstdint>
#include <vector>

#include "harness/setup.h"

namespace gemmsmith::harness {

/// Elements of K, and rows of B, under one block scale.
constexpr std::int64_t kScaleBlock = 128;
/// The least that a guard band holds.
constexpr std::int64_t kGuardBytes = 4096;

/// The columns of D, where B has `n` rows.
inline std::int64_t d_columns(const Problem& p, std::int64_t n) {
  return p.gating == Gating::none ? n : n / 2;
}
inline bool writes_scales(const Problem& p) { return p.d_scaling == Granularity::block_1x128; }
inline bool takes_hint(const Problem& p) {
  return p.form == Form::masked || p.form == Form::groups;
}

/// One operand of one product, before any transposition. All counts are in elements.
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
  [[nodiscard]] std::int64_t at(std::int64_t row, std::int64_t column) const {
    return offset + (transposed ? column * stride + row : row * stride + column);
  }
};

struct Placement {
  Type type = f32;
  /// A matrix that products share comes once.
  std::vector<Matrix> matrices{};
  /// Elements before the operand's pointer, and in the whole buffer, guard bands included.
  std::int64_t origin = 0, size = 0;
  /// Steps through `matrices` along `batch` and `inner_batch`.
  std::int64_t batch_step = 0, inner_step = 0, inner_batch = 1;

  [[nodiscard]] std::size_t bytes() const { return size * size_of(type); }
  /// Products are numbered with `inner_batch` varying fastest.
  [[nodiscard]] std::int64_t index(std::int64_t product) const {
    return product / inner_batch * batch_step + product % inner_batch * inner_step;
  }
  [[nodiscard]] const Matrix& of(std::int64_t product) const { return matrices[index(product)]; }
};

/// Whether `problem` has the operand.
bool uses(const Problem& problem, Role role);
/// Whether a launch writes it.
bool is_output(const Problem& problem, Role role);
/// Whether it has a row for each of D's.
bool follows_d(const Problem& problem, Role role);

/// The rows of A or B that one row of its scales covers; 0 for all.
std::int64_t rows_per_scale(Scaling scaling, Role scale);
/// Whether scales change along K.
constexpr bool has_block_scales(Scaling scaling) {
  return scaling == Scaling::block || scaling == Scaling::block_1x128;
}

/// `problem` is validated and `setup` complete.
Placement place(const Problem& problem, const Setup& setup, Role role);
/// One matrix, `misalign` elements past a multiple of 256 bytes.
Placement place_matrix(Type type, std::int64_t rows, std::int64_t columns, const Layout& layout,
                       int misalign, bool guard_bands);

}  // namespace gemmsmith::harness
