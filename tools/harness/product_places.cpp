// The shape of each of a product's operands, and where it lies.
#include <utility>

#include "harness/kinds.h"
#include "harness/product.h"

namespace gemmsmith::harness {
namespace {

struct Sizes {
  std::int64_t a_rows, d_rows, n, k;
};

// What the problem says of one operand.
struct Description {
  Type type;
  Layout layout;
  std::int64_t rows, columns;
  /// Whether it has a part for each row of the problem, rather than for each expert.
  bool follows_rows;
  std::int64_t Group::*group_stride = nullptr;
};

// A vector is one column.
Description describe(const NamedOperand& x, std::int64_t m, std::int64_t n) {
  switch (x.extent.value()) {
    case Extent::scalar:
      return {x.type, x.layout, 1, 1, false};
    case Extent::m:
      return {x.type, x.layout, m, 1, true};
    case Extent::n:
      return {x.type, x.layout, n, 1, false};
    default:
      return {x.type, x.layout, m, n, true};
  }
}

Description describe(const Problem& p, Slot role, const Sizes& s) {
  const std::int64_t width = d_columns(p, s.n);
  const auto scales = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    const Granularity x = granularity_of(p, role);
    return Description{f32, layout, count_scales(rows, rows_per_scale(x)),
                       count_scales(columns, columns_per_scale(x)), role != Role::scale_b};
  };
  switch (role) {
    case Role::a:
      return {p.a, p.a_layout, s.a_rows, s.k, true, &Group::a_stride};
    case Role::b:
      if (p.packing) return {int8, p.b_layout, 1, packed_bytes(*p.packing, s.n, s.k), false};
      return {p.b.value(), p.b_layout, s.n, s.k, false, &Group::b_stride};
    case Role::c:
      return {p.d.value(), p.c_layout, s.d_rows, width, true, &Group::c_stride};
    case Role::d:
      return {p.d.value(), p.d_layout, s.d_rows, width, true, &Group::d_stride};
    case Role::scale_a:
      return scales(p.scale_a_layout, s.a_rows, s.k);
    case Role::scale_b:
      return scales(p.scale_b_layout, s.n, s.k);
    case Role::bias:
      return {p.bias.value(), p.bias_layout, 1, width, false};
    case Role::scale_d:
      return scales(p.scale_d_layout, s.d_rows, width);
    default:
      return describe(p.operands.at(role - Role::named), s.d_rows, width);
  }
}

}  // namespace

Granularity granularity_of(const Problem& problem, Slot scale) {
  if (scale == Role::scale_d) return problem.d_scaling;
  if (scale == Role::scale_b && problem.packing) return Granularity::none;
  return (scale == Role::scale_a ? granularity_a : granularity_b)(problem.scaling);
}

bool uses(const Problem& problem, Slot role) {
  if (role >= Role::named) return role - Role::named < std::ssize(problem.operands);
  if (role == Role::c) return problem.beta != 0;
  if (role == Role::bias) return problem.bias.has_value();
  const bool is_scale = role == Role::scale_a || role == Role::scale_b || role == Role::scale_d;
  return !is_scale || granularity_of(problem, role) != Granularity::none;
}

bool is_output(const Problem& problem, Slot role) {
  return role == Role::d || (role == Role::scale_d && writes_scales(problem));
}

bool follows_d(const Problem& problem, Slot role) {
  if (role < Role::named) return role == Role::c || is_output(problem, role);
  const std::optional<Extent> extent = problem.operands.at(role - Role::named).extent;
  return extent == Extent::m || extent == Extent::matrix;
}

std::optional<Slot> overwritable(const Problem& p) {
  if (p.beta != 0 && p.c_layout == p.d_layout) return Role::c;
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    const NamedOperand& x = p.operands[i];
    if (x.extent == Extent::matrix && x.type == p.d && x.layout == p.d_layout) return named_role(i);
  }
  return std::nullopt;
}

Placement place(const Problem& p, const Setup& setup, Slot slot) {
  const std::int64_t batch = setup.batch.value();
  if (slot > Role::groups)
    return place_dense(setup, slot, int32, {1, slot < Role::gather ? batch : setup.m.value()});
  if (setup.in_place && slot == overwritable(p)) slot = Role::d;
  const Description x = describe(p, slot, {setup.gather_rows, setup.scatter_rows, p.n, p.k});
  if (p.form != Form::groups && p.form != Form::pointers) {
    return place_strided(setup, slot, x.type, x.rows, x.columns, x.layout,
                         p.form == Form::experts && x.follows_rows ? 1 : batch, p.inner_batch);
  }
  std::vector matrices(batch, make_matrix(x.rows, x.columns, x.layout.transposed, x.layout.stride));
  for (std::size_t i = 0; const Group& g : setup.groups) {
    const Description own = describe(p, slot, {g.m, g.m, g.n, g.k});
    const std::int64_t stride = x.group_stride != nullptr ? g.*x.group_stride : 0;
    matrices[i++] = make_matrix(own.rows, own.columns, x.layout.transposed, stride);
  }
  return place_apart(setup, slot, x.type, std::move(matrices));
}

}  // namespace gemmsmith::harness
