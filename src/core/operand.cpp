#include "core/operand.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/math.h"
#include "core/types.h"

namespace gemmsmith {
namespace {

Operand scale(std::string_view name, Granularity granularity, std::int64_t rows, std::int64_t k,
              const Layout& layout, bool per_product) {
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

}  // namespace

bool Operand::admits(std::int64_t stride) const {
  return stride == 0 || stride >= stored_length() || (stride > 0 && stored_rows() <= 1);
}

Strides Operand::strides(std::int64_t inner_batch) const {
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

std::string Operand::shape() const {
  const std::string_view element = gemmsmith::name(type);
  if (rows == 1 || columns == 1) return fmt::format("{} [{}]", element, rows * columns);
  return fmt::format("{} [{}, {}]", element, stored_rows(), stored_length());
}

Operand operand(const Problem& p, Role role, const Sizes& sizes) {
  const bool batched = p.form != Form::dense;
  const bool own_rows = batched && p.form != Form::experts;
  const Type d = p.d.value_or(p.a);
  switch (role) {
    case Role::a:
      return {"a", true, p.a, sizes.a_rows, sizes.k, &p.a_layout, own_rows};
    case Role::b:
      return {"b", true, p.b.value_or(p.a), sizes.n, sizes.k, &p.b_layout, batched};
    case Role::c:
      return {"c", p.beta != 0, d, sizes.d_rows, sizes.n, &p.c_layout, own_rows};
    case Role::d:
      return {"d", true, d, sizes.d_rows, sizes.n, &p.d_layout, own_rows};
    case Role::scale_a:
      return scale("scale_a", granularity_a(p.scaling), sizes.a_rows, sizes.k, p.scale_a_layout,
                   own_rows);
    case Role::scale_b:
      return scale("scale_b", granularity_b(p.scaling), sizes.n, sizes.k, p.scale_b_layout,
                   batched);
    default:
      return {"bias", p.bias.has_value(), p.bias.value_or(f32), 1, sizes.n, &p.bias_layout,
              batched};
  }
}

}  // namespace gemmsmith
