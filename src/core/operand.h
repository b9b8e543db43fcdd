// The operands of a problem, each seen as a batch of matrices.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "util/math.h"
#include "core/types.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// `named` is the first of `Problem::operands`, and the others follow it.
enum class Role { a, b, c, d, scale_a, scale_b, bias, scale_d, named };

constexpr Role named_role(std::size_t i) { return Role(static_cast<std::size_t>(Role::named) + i); }
constexpr std::size_t named_index(Role role) {
  return static_cast<std::size_t>(role) - static_cast<std::size_t>(Role::named);
}

/// C and an epilogue's operands may be D itself, if they lie exactly as it does.
constexpr bool may_be_d(Role role) { return role == Role::c || role >= Role::named; }

/// The roles that every problem has a place for, and then its named operands.
std::vector<Role> roles_of(const Problem& p);

/// What its epilogue reads: C, the bias and the named operands, as far as it has them.
std::vector<Role> epilogue_roles(const Problem& p);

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

inline Operand scale_operand(std::string_view name, Granularity granularity, std::int64_t rows,
                             std::int64_t k, const Layout& layout, bool per_product) {
  const std::int64_t blocks = ceil_div(k, kScaleBlock);
  switch (granularity) {
    case Granularity::row:
      return {name, true, f32, rows, 1, &layout, per_product};
    case Granularity::block_1x128:
      return {name, true, f32, rows, blocks, &layout, per_product};
    case Granularity::block_128x128:
      return {name, true, f32, ceil_div(rows, kScaleBlock), blocks, &layout, per_product};
    default:
      return {name, granularity == Granularity::tensor, f32, 1, 1, &layout, per_product};
  }
}

inline Operand named_operand(const NamedOperand& x, std::int64_t m, std::int64_t n, Form form) {
  const bool by_rows = x.extent == Extent::m || x.extent == Extent::matrix;
  return {.name = x.name,
          .present = true,
          .type = x.type,
          .rows = by_rows                 ? m
                  : x.extent == Extent::n ? n
                                          : 1,
          .columns = x.extent == Extent::matrix ? n : 1,
          .layout = &x.layout,
          .per_product = form != Form::dense && (form != Form::experts || !by_rows)};
}

/// `p` has its types and extents filled in, and outlives the result.
[[gnu::always_inline]] inline Operand operand(const Problem& p, Role role, const Sizes& sizes) {
  const bool batched = p.form != Form::dense;
  const bool own_rows = batched && p.form != Form::experts;
  const Type d = p.d.value_or(p.a);
  const std::int64_t width = d_columns(p, sizes.n);
  switch (role) {
    case Role::a:
      return {"a", true, p.a, sizes.a_rows, sizes.k, &p.a_layout, own_rows};
    case Role::b:
      return {"b", true, p.b.value_or(p.a), sizes.n, sizes.k, &p.b_layout, batched};
    case Role::c:
      return {"c", p.beta != 0, d, sizes.d_rows, width, &p.c_layout, own_rows};
    case Role::d:
      return {"d", true, d, sizes.d_rows, width, &p.d_layout, own_rows};
    case Role::scale_a:
      return scale_operand("scale_a", granularity_a(p.scaling), sizes.a_rows, sizes.k,
                           p.scale_a_layout, own_rows);
    case Role::scale_b:
      return scale_operand("scale_b", granularity_b(p.scaling), sizes.n, sizes.k, p.scale_b_layout,
                           batched);
    case Role::bias:
      return {"bias", p.bias.has_value(), p.bias.value_or(f32), 1, width, &p.bias_layout, batched};
    case Role::scale_d:
      return scale_operand("scale_d", p.d_scaling, sizes.d_rows, width, p.scale_d_layout, own_rows);
    default:
      return named_operand(p.operands[named_index(role)], sizes.d_rows, width, p.form);
  }
}

/// The sizes at the top of the problem's range.
inline Sizes largest_sizes(const Problem& p) { return {p.m.max, p.m.max, p.n, p.k}; }

}  // namespace gemmsmith
