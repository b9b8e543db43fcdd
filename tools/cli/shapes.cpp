#include "cli/shapes.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/types.h"
#include "harness/placement.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::cli {
namespace {

constexpr std::array kScales{Role::scale_a, Role::scale_b};
// Where a shape fits two of them, as [1, 1] can, both give the same result.
constexpr std::array kInferred{Scaling::tensor,     Scaling::row,   Scaling::row_tensor,
                               Scaling::tensor_row, Scaling::block, Scaling::block_1x128};

// In the order of `Role`.
constexpr std::array kLayouts{&Problem::a_layout,       &Problem::b_layout,
                              &Problem::c_layout,       &Problem::d_layout,
                              &Problem::scale_a_layout, &Problem::scale_b_layout,
                              &Problem::bias_layout,    &Problem::scale_d_layout};

auto& layout_of(auto& job, Role role) {
  if (role >= Role::named) return job.problem.operands.at(harness::named_index(role)).layout;
  return job.problem.*kLayouts.at(static_cast<std::size_t>(role));
}

Role matrix_of(Role scale) { return scale == Role::scale_a ? Role::a : Role::b; }

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool all_ones(const Shape& shape) { return std::ranges::count(shape, 1) == std::ssize(shape); }

Shape stored(const Layout& layout, std::int64_t rows, std::int64_t columns) {
  return layout.transposed ? Shape{columns, rows} : Shape{rows, columns};
}

// Shares the operand along each dimension for which its file has one matrix.
void share(Job& job, Role role, const Shape& leading) {
  if (job.problem.form == Form::pointers) return;
  const Shape batch = batch_of(job, role);
  Layout& layout = layout_of(job, role);
  for (std::size_t axis = 0; axis < batch.size(); ++axis) {
    auto& stride = axis == 0 ? layout.batch_stride : layout.inner_stride;
    const bool single = axis >= leading.size() || leading[axis] == 1;
    if (single && batch[axis] != 1 && !stride) stride = 0;
  }
}

void fit(Job& job, Role role, const Shape& matrix) {
  const auto found = job.inputs.find(role);
  if (found == job.inputs.end()) return;
  const Shape& shape = found->second.tensor.shape;
  const Shape usual = joined(batch_of(job, role), matrix);
  if (shape.size() >= matrix.size()) {
    const Shape leading(shape.begin(), shape.end() - std::ssize(matrix));
    share(job, role, leading);
    const Shape batch = batch_of(job, role);
    const bool batch_fits = leading == batch || (all_ones(leading) && all_ones(batch));
    if (batch_fits && shape == joined(leading, matrix)) return;
  }
  reject("{} has the wrong shape. Expected {}.", found->second.label(), to_string(usual));
}

// A scalar or a vector may keep the dimensions of size 1 that it has beside a matrix.
void fit_extent(Job& job, Role role, Extent extent) {
  const auto found = job.inputs.find(role);
  if (found == job.inputs.end()) return;
  const std::int64_t m = job.m.front(), n = harness::d_columns(job.problem, job.problem.n);
  // In the order of `Extent`, each with the usual shape first.
  const std::array<std::vector<Shape>, 4> kinds{
      {{{}, {1}, {1, 1}}, {{m}, {m, 1}}, {{n}, {1, n}}, {{m, n}}}};
  const std::vector<Shape>& shapes = kinds.at(static_cast<std::size_t>(extent));
  const Shape& shape = found->second.tensor.shape;
  const auto exact = std::ranges::find_if(shapes, [&](const Shape& one) {
    return shape == one || shape == joined(batch_of(job, role), one);
  });
  fit(job, role, exact != shapes.end() ? *exact : shapes.front());
}

// The shapes of one product's scale, the usual one first.
std::vector<Shape> scale_shapes(const Job& job, Scaling scaling, Role scale) {
  const std::int64_t rows = scale == Role::scale_a ? job.m.front() : job.problem.n;
  const std::int64_t covered = harness::rows_per_scale(scaling, scale);
  if (covered == 0) return {{1}, {}, {1, 1}};
  if (!harness::has_block_scales(scaling)) return {{rows}, {rows, 1}, {1, rows}};
  const auto parts = [](std::int64_t size, std::int64_t part) {
    return size / part + (size % part != 0 ? 1 : 0);
  };
  return {stored(layout_of(job, scale), parts(rows, covered),
                 parts(job.problem.k, harness::kScaleBlock))};
}

std::string expected_scale(const Job& job, Scaling scaling, Role scale) {
  return to_string(joined(batch_of(job, matrix_of(scale)), scale_shapes(job, scaling, scale)[0]));
}

// A scale has its matrix's batch dimensions, or is one value for all. Any looser, and [8] could be
// 8 rows or 8 products. Returns the file's batch dimensions, if it fits.
std::optional<Shape> match_scale(const Job& job, Scaling scaling, Role scale) {
  const Shape& shape = job.inputs.at(scale).tensor.shape;
  Shape batch = batch_of(job, matrix_of(scale));
  for (const Shape& one : scale_shapes(job, scaling, scale)) {
    if (shape == joined(batch, one)) return batch;
    if (shape == one && (all_ones(batch) || all_ones(one))) return Shape{};
  }
  return {};
}

Scaling infer_scaling(const Job& job) {
  std::string given;
  for (const Role scale : kScales) {
    if (job.inputs.contains(scale)) {
      given += (given.empty() ? "" : " and ") + job.inputs.at(scale).label();
    }
  }
  if (given.empty()) return Scaling::none;
  std::string expected;
  for (const Scaling scaling : kInferred) {
    const auto fits = [&](Role scale) {
      return !job.inputs.contains(scale) || match_scale(job, scaling, scale);
    };
    if (std::ranges::all_of(kScales, fits)) return scaling;
    expected += fmt::format("\n  {:<12} {} and {}", name(scaling),
                            expected_scale(job, scaling, Role::scale_a),
                            expected_scale(job, scaling, Role::scale_b));
  }
  reject("no scaling fits {}. The shapes expected of --scale-a and --scale-b are:{}", given,
         expected);
}

void fit_scale(Job& job, Role scale) {
  const Scaling scaling = job.problem.scaling;
  const auto found = job.inputs.find(scale);
  if (scaling == Scaling::none) {
    if (found == job.inputs.end()) return;
    reject("{} is given, but --scaling is none. Leave one of them out.", flag_of(scale));
  }
  const std::string expected = expected_scale(job, scaling, scale);
  if (found == job.inputs.end()) {
    // A random scale suits a random matrix, but would quietly spoil a real one.
    if (!job.inputs.contains(matrix_of(scale)) || size_of(job.problem.a) != 1) return;
    reject("{} is missing. With scaling {}, {} needs a scale of shape {}.", flag_of(scale),
           name(scaling), flag_of(matrix_of(scale)), expected);
  }
  const std::optional<Shape> leading = match_scale(job, scaling, scale);
  if (!leading) {
    reject("{} has the wrong shape for scaling {}. Expected {}.", found->second.label(),
           name(scaling), expected);
  }
  share(job, scale, *leading);
}

}  // namespace

std::string flag_of(Role role) {
  std::string flag = fmt::format("--{}", harness::name(role));
  std::ranges::replace(flag, '_', '-');
  return flag;
}

Shape batch_of(const Job& job, Role role) {
  const bool by_rows = role < Role::named
                           ? role != Role::b && role != Role::scale_b && role != Role::bias
                           : harness::follows_d(job.problem, role);
  if (by_rows && job.problem.form == Form::experts) return {};
  Shape batch = job.batch;
  const Layout& layout = layout_of(job, role);
  if (!batch.empty() && layout.batch_stride == 0) batch[0] = 1;
  if (batch.size() > 1 && layout.inner_stride == 0) batch[1] = 1;
  return batch;
}

void fit_matrices(Job& job) {
  const Problem& p = job.problem;
  const std::int64_t m = job.m.front();
  fit(job, Role::a, stored(p.a_layout, m, p.k));
  fit(job, Role::b, stored(p.b_layout, p.n, p.k));
  fit_extent(job, Role::c, Extent::matrix);
  fit_extent(job, Role::bias, Extent::n);
  fit_extent(job, Role::scale_d, Extent::scalar);
  for (std::size_t i = 0; i < p.operands.size(); ++i) {
    fit_extent(job, harness::named_role(i), p.operands[i].extent.value());
  }
}

void fit_scales(Job& job, std::optional<Scaling> asked) {
  job.problem.scaling = asked ? *asked : infer_scaling(job);
  for (const Role scale : kScales) fit_scale(job, scale);
}

Shape result_shape(const Job& job, Role role) {
  const Problem& p = job.problem;
  const std::int64_t m = job.m.front(), n = harness::d_columns(p, p.n);
  const Shape scales = harness::writes_scales(p)
                           ? stored(p.scale_d_layout, m, ceil_div(n, harness::kScaleBlock))
                           : Shape{1};
  return joined(batch_of(job, role), role == Role::d ? Shape{m, n} : scales);
}

}  // namespace gemmsmith::cli
