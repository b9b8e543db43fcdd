#include "harness/placement.h"

#include <algorithm>

#include "util/math.h"

namespace gemmsmith::harness {
namespace {

constexpr std::int64_t kAlignmentBytes = 256;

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

Description describe(const Problem& p, Role role, const Sizes& s) {
  const std::int64_t width = p.gating == Gating::none ? s.n : s.n / 2;
  const auto scale_rows = [&](std::int64_t rows) {
    const std::int64_t covered = rows_per_scale(p.scaling, role);
    return covered == 0 ? 1 : ceil_div(rows, covered);
  };
  const std::int64_t blocks = has_block_scales(p.scaling) ? ceil_div(s.k, kScaleBlock) : 1;
  switch (role) {
    case Role::a:
      return {p.a, p.a_layout, s.a_rows, s.k, true, &Group::a_stride};
    case Role::b:
      return {p.b.value(), p.b_layout, s.n, s.k, false, &Group::b_stride};
    case Role::c:
      return {p.d.value(), p.c_layout, s.d_rows, width, true, &Group::c_stride};
    case Role::d:
      return {p.d.value(), p.d_layout, s.d_rows, width, true, &Group::d_stride};
    case Role::scale_a:
      return {f32, p.scale_a_layout, scale_rows(s.a_rows), blocks, true};
    case Role::scale_b:
      return {f32, p.scale_b_layout, scale_rows(s.n), blocks, false};
    case Role::bias:
      return {p.bias.value(), p.bias_layout, 1, width, false};
    case Role::scale_d:
      if (p.d_scaling == Granularity::tensor) return {f32, p.scale_d_layout, 1, 1, true};
      return {f32, p.scale_d_layout, s.d_rows, ceil_div(width, kScaleBlock), true};
    default:
      return describe(p.operands.at(named_index(role)), s.d_rows, width);
  }
}

Matrix make_matrix(const Description& x, std::int64_t stride) {
  Matrix matrix{.rows = x.rows, .columns = x.columns, .transposed = x.layout.transposed};
  matrix.stride = std::max(stride, matrix.stored_length());
  return matrix;
}

std::int64_t end_of(const Matrix& matrix) {
  if (matrix.rows == 0 || matrix.columns == 0) return matrix.offset;
  return matrix.at(matrix.rows - 1, matrix.columns - 1) + 1;
}

void place_strided(Placement& placement, const Description& x, std::int64_t batch) {
  Matrix matrix = make_matrix(x, x.layout.stride);
  const std::int64_t whole = matrix.stored_rows() * matrix.stride;
  const std::int64_t inner_stride =
      placement.inner_batch > 1 ? x.layout.inner_stride.value_or(whole) : 0;
  const std::int64_t inners = inner_stride != 0 ? placement.inner_batch : 1;
  const std::int64_t batch_stride =
      x.layout.batch_stride.value_or(std::max(inners * inner_stride, whole));
  const std::int64_t outers = batch_stride != 0 ? std::max<std::int64_t>(batch, 1) : 1;

  placement.inner_step = inners > 1 ? 1 : 0;
  placement.batch_step = outers > 1 ? inners : 0;
  for (std::int64_t i = 0; i < outers * inners; ++i) {
    matrix.offset = placement.origin + i / inners * batch_stride + i % inners * inner_stride;
    placement.matrices.push_back(matrix);
  }
}

// Last to first, and with only every other one misaligned, so that no stride describes them.
void place_apart(Placement& placement, const Setup& setup, std::int64_t misalign) {
  const std::int64_t alignment = kAlignmentBytes / size_of(placement.type);
  placement.batch_step = 1;
  std::int64_t next = placement.origin - misalign;
  for (std::int64_t i = std::ssize(placement.matrices) - 1; i >= 0; --i) {
    placement.matrices[i].offset = next + (i % 2 == 0 ? misalign : 0);
    next = round_up(end_of(placement.matrices[i]) + (setup.guard_bands ? 1 : 0), alignment);
  }
}

std::int64_t band_of(Type type, bool guard_bands) {
  return guard_bands ? kGuardBytes / size_of(type) : 0;
}

void set_size(Placement& placement, bool guard_bands) {
  const std::int64_t band = band_of(placement.type, guard_bands);
  placement.size = placement.origin + band;
  for (const Matrix& matrix : placement.matrices) {
    // Some of a row past the last falls in the band, whichever of its columns are touched.
    const std::int64_t spare_row = guard_bands ? matrix.stored_length() : 0;
    placement.size = std::max(placement.size, end_of(matrix) + spare_row + band);
  }
}

}  // namespace

bool uses(const Problem& problem, Role role) {
  if (role >= Role::named) return named_index(role) < problem.operands.size();
  if (role == Role::scale_d) return problem.d_scaling != Granularity::none;
  if (role == Role::c) return problem.beta != 0;
  if (role == Role::bias) return problem.bias.has_value();
  if (role == Role::scale_a || role == Role::scale_b) return problem.scaling != Scaling::none;
  return true;
}

bool is_output(const Problem& problem, Role role) {
  return role == Role::d ||
         (role == Role::scale_d && problem.d_scaling == Granularity::block_1x128);
}

bool follows_d(const Problem& problem, Role role) {
  if (role < Role::named) return role == Role::c || is_output(problem, role);
  const std::optional<Extent> extent = problem.operands.at(named_index(role)).extent;
  return extent == Extent::m || extent == Extent::matrix;
}

std::int64_t rows_per_scale(Scaling scaling, Role scale) {
  const bool of_a = scale == Role::scale_a;
  switch (scaling) {
    case Scaling::row:
    case Scaling::block_1x128:
      return 1;
    case Scaling::block:
      return of_a ? 1 : kScaleBlock;
    case Scaling::row_tensor:
      return of_a ? 1 : 0;
    case Scaling::tensor_row:
      return of_a ? 0 : 1;
    default:
      return 0;
  }
}

Placement place(const Problem& p, const Setup& setup, Role role) {
  if (setup.in_place && role == overwritable(p)) role = Role::d;
  const Description x = describe(p, role, {setup.gather_rows, setup.scatter_rows, p.n, p.k});
  const std::int64_t batch = setup.batch.value();
  const std::int64_t misalign = setup.misalign.contains(role) ? setup.misalign.at(role) : 0;
  Placement placement{.type = x.type,
                      .origin = band_of(x.type, setup.guard_bands) + misalign,
                      .inner_batch = std::max<std::int64_t>(p.inner_batch, 1)};

  if (p.form == Form::groups) {
    for (const Group& g : setup.groups) {
      const std::int64_t stride = x.group_stride != nullptr ? g.*x.group_stride : 0;
      placement.matrices.push_back(make_matrix(describe(p, role, {g.m, g.m, g.n, g.k}), stride));
    }
    place_apart(placement, setup, misalign);
  } else if (p.form == Form::pointers) {
    placement.matrices.assign(batch, make_matrix(x, x.layout.stride));
    place_apart(placement, setup, misalign);
  } else {
    place_strided(placement, x, p.form == Form::experts && x.follows_rows ? 1 : batch);
  }
  set_size(placement, setup.guard_bands);
  return placement;
}

Placement place_matrix(Type type, std::int64_t rows, std::int64_t columns, const Layout& layout,
                       int misalign, bool guard_bands) {
  Placement placement{.type = type, .origin = band_of(type, guard_bands) + misalign};
  place_strided(placement, {type, layout, rows, columns, true}, 1);
  set_size(placement, guard_bands);
  return placement;
}

}  // namespace gemmsmith::harness
