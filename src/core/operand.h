// The operands of a problem, each seen as a batch of matrices.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith {

/// The roles that every problem has a place for, and then its named operands.
std::vector<Role> roles_of(const Matmul& p);

/// What its epilogue reads: C, the bias and the named operands, as far as it has them.
std::vector<Role> epilogue_roles(const Matmul& p);

/// The sizes of one product. A gather or a scatter gives A or D a row count of its own.
struct Sizes {
  std::int64_t a_rows = 0, d_rows = 0, n = 0, k = 0;
};

/// Element (row, column) of product (i, j) lies `i * batch + j * inner + row * row + column *
/// column` elements from the first. A is [m,k], B is [n,k], C and D are [m,n], the bias is [1,n],
/// a named vector is one column, and a scale has one row for each run of rows that share it.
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
  /// Elements from the first of these products to the end of the last.
  [[nodiscard]] std::int64_t span(const Strides& strides, std::int64_t batch = 1,
                                  std::int64_t inner_batch = 1) const {
    if (empty()) return 0;
    return (rows - 1) * strides.row + (columns - 1) * strides.column + (batch - 1) * strides.batch +
           (inner_batch - 1) * strides.inner + 1;
  }
  /// Such as "f32 [16, 56]".
  [[nodiscard]] std::string shape() const;
};

// Every launch calls the next three for each role. Inlined, most of their work folds away.

inline Strides Operand::strides(std::int64_t inner_batch) const {
  const std::int64_t leading = std::max(layout->stride, stored_length());
  Strides strides{.row = layout->transposed ? 1 : leading,
                  .column = layout->transposed ? leading : 1};
  if (per_product) {
    const std::int64_t matrix = stored_rows() * leading;
    strides.inner = inner_batch > 1 ? layout->inner_stride.value_or(matrix) : 0;
    // Inner products may follow one another, or lie side by side within the rows of one matrix.
    strides.batch = layout->batch_stride.value_or(std::max(inner_batch * strides.inner, matrix));
  }
  return strides;
}

inline Operand scale_operand(std::string_view name, const Scales& x, std::int64_t rows,
                             std::int64_t columns, const Layout& layout, bool per_product) {
  return {name, x.present, x.type, x.down(rows), x.across(columns), &layout, per_product};
}

/// `p` outlives the result.
[[gnu::always_inline]] inline Operand operand(const Matmul& p, Role role, const Sizes& sizes) {
  const bool batched = !is_single(p), own_rows = !is_layer(p);
  const std::int64_t width = d_columns(p, sizes.n);
  switch (role) {
    case Role::a:
      return {"a", true, p.a.type, sizes.a_rows, sizes.k, &p.a.layout, own_rows};
    case Role::b:
      if (p.packing) {
        const std::int64_t bytes = PackedForm(*p.packing).bytes(sizes.n, sizes.k);
        return {"b", true, int8, 1, bytes, &p.b.layout, batched};
      }
      return {"b", true, p.b.type, sizes.n, sizes.k, &p.b.layout, batched};
    case Role::c:
      return {"c", p.c.present, p.c.type, sizes.d_rows, width, &p.c.layout, own_rows};
    case Role::d:
      return {"d", true, p.d.type, sizes.d_rows, width, &p.d.layout, own_rows};
    case Role::scale_a:
      return scale_operand("scale_a", p.a.scales, sizes.a_rows, sizes.k, p.a.scale_layout,
                           own_rows);
    case Role::scale_b:
      return scale_operand("scale_b", p.packing ? Scales{} : p.b.scales, sizes.n, sizes.k,
                           p.b.scale_layout, batched);
    case Role::bias:
      return {"bias", p.bias.present, p.bias.type, 1, width, &p.bias.layout, batched};
    case Role::scale_d:
      return scale_operand("scale_d", p.d.scales, sizes.d_rows, width, p.d.scale_layout, own_rows);
    default:
      const Input& x = p.operands[named_index(role)];
      const bool by_rows = x.extent == Extent::m || x.extent == Extent::matrix;
      const std::int64_t rows = by_rows ? sizes.d_rows : x.extent == Extent::n ? width : 1;
      return {x.name,
              true,
              x.type,
              rows,
              x.extent == Extent::matrix ? width : 1,
              &x.layout,
              by_rows ? own_rows : batched};
  }
}

/// The sizes at the top of the problem's range.
inline Sizes largest_sizes(const Matmul& p) { return {p.m.max, p.m.max, p.n, p.k}; }

}  // namespace gemmsmith
