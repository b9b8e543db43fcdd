// The seven operands of a problem, each seen as a batch of matrices.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "gemmsmith/problem.h"

namespace gemmsmith {

enum class Role { a, b, c, d, scale_a, scale_b, bias };

inline constexpr std::array kRoles{Role::a,       Role::b,       Role::c,   Role::d,
                                   Role::scale_a, Role::scale_b, Role::bias};

/// The sizes of one product. A gather or a scatter gives A or D a row count of its own.
struct Sizes {
  std::int64_t a_rows = 0, d_rows = 0, n = 0, k = 0;
};

/// Element (row, column) of product (i, j) lies `i * batch + j * inner + row * row + column *
/// column` elements from the first. A is [m,k], B is [n,k], C and D are [m,n], the bias is [1,n],
/// and a scale has one row for each run of rows that share it.
struct Strides {
  std::int64_t row = 0, column = 0, batch = 0, inner = 0;
};

struct Operand {
  std::string_view name;
  bool present = false;
  Type type = f32;
  std::int64_t rows = 0, columns = 0;
  const Layout* layout = nullptr;
  /// False for the operands that all experts share, by rows.
  bool per_product = true;

  /// Rows and their length as they lie in memory.
  [[nodiscard]] std::int64_t stored_rows() const { return layout->transposed ? columns : rows; }
  [[nodiscard]] std::int64_t stored_length() const { return layout->transposed ? rows : columns; }
  [[nodiscard]] bool empty() const { return rows == 0 || columns == 0; }

  /// Whether `stride` keeps the stored rows apart. With one row, any stride does.
  [[nodiscard]] bool admits(std::int64_t stride) const;
  [[nodiscard]] Strides strides(std::int64_t inner_batch) const;
  /// Such as "f32 [16, 56]".
  [[nodiscard]] std::string shape() const;
};

/// `problem` has its types filled in, and outlives the result.
Operand operand(const Problem& problem, Role role, const Sizes& sizes);

/// The sizes at the top of the problem's range.
inline Sizes largest_sizes(const Problem& p) { return {p.m.max, p.m.max, p.n, p.k}; }

}  // namespace gemmsmith
