// The shapes that operands have in files. A file that products share gets a batch stride of 0.
#include <algorithm>
#include <array>
#include <exception>
#include <vector>

#include "cli/fields.h"
#include "cli/job.h"
#include "harness/product.h"
#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

constexpr std::array kScales{Role::scale_a, Role::scale_b};

// In the order of `Role`.
constexpr std::array kLayouts{&Problem::a_layout,       &Problem::b_layout,
                              &Problem::c_layout,       &Problem::d_layout,
                              &Problem::scale_a_layout, &Problem::scale_b_layout,
                              &Problem::bias_layout,    &Problem::scale_d_layout};

auto& layout_of(auto& job, Slot role) {
  if (role >= Role::named) return job.product().operands.at(role - Role::named).layout;
  return job.product().*kLayouts.at(static_cast<std::size_t>(role));
}

// The operand's batch dimensions, with 1 for those along which it is shared.
Shape batch_of(const Job& job, Slot role) {
  const bool by_rows = role < Role::named
                           ? role != Role::b && role != Role::scale_b && role != Role::bias
                           : harness::follows_d(job.product(), role);
  if (by_rows && job.product().form == Form::experts) return {};
  Shape batch = job.batch;
  const Layout& layout = layout_of(job, role);
  if (!batch.empty() && layout.batch_stride == 0) batch[0] = 1;
  if (batch.size() > 1 && layout.inner_stride == 0) batch[1] = 1;
  return batch;
}

Slot matrix_of(Slot scale) { return scale == Role::scale_a ? Role::a : Role::b; }

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool all_ones(const Shape& shape) { return std::ranges::count(shape, 1) == std::ssize(shape); }

Shape stored(const Layout& layout, std::int64_t rows, std::int64_t columns) {
  return layout.transposed ? Shape{columns, rows} : Shape{rows, columns};
}

// Shares the operand along each dimension for which its file has one matrix.
void share(Job& job, Slot role, const Shape& leading) {
  if (job.product().form == Form::pointers) return;
  const Shape batch = batch_of(job, role);
  Layout& layout = layout_of(job, role);
  for (std::size_t axis = 0; axis < batch.size(); ++axis) {
    auto& stride = axis == 0 ? layout.batch_stride : layout.inner_stride;
    const bool single = axis >= leading.size() || leading[axis] == 1;
    if (single && batch[axis] != 1 && !stride) stride = 0;
  }
}

void fit(Job& job, Slot role, const Shape& matrix) {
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
void fit_extent(Job& job, Slot role, Extent extent) {
  const auto found = job.inputs.find(role);
  if (found == job.inputs.end()) return;
  const std::int64_t m = job.m.front(), n = harness::d_columns(job.product(), job.product().n);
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

Scaling scaling_of(const Signature& signature) {
  return std::get<Problem>(signature.request().problem).scaling;
}

// A's or B's scale under one scaling, as the library lists it.
class Scale {
 public:
  Scale(const Job& job, const Signature& signature, Slot slot)
      : job_(job), slot_(slot), info_(signature.tensor(slot, job.sizes(job.m.front()))) {}

  [[nodiscard]] bool is_used() const { return info_.use != TensorInfo::Use::none; }
  [[nodiscard]] std::string flag() const { return flag_of(info_.name); }

  [[nodiscard]] std::string expected() const {
    return is_used() ? to_string(joined(batch_of(job_, matrix_of(slot_)), shapes()[0])) : "none";
  }

  // A scale has its matrix's batch dimensions, or is one value for all. Any looser, and [8] could
  // be 8 rows or 8 products. Returns the file's batch dimensions, if it fits.
  [[nodiscard]] std::optional<Shape> match(const Input& input) const {
    if (!is_used()) return {};
    Shape batch = batch_of(job_, matrix_of(slot_));
    for (const Shape& one : shapes()) {
      if (input.tensor.shape == joined(batch, one)) return batch;
      if (input.tensor.shape == one && (all_ones(batch) || all_ones(one))) return Shape{};
    }
    return {};
  }

 private:
  // Those of one product, the usual one first.
  [[nodiscard]] std::vector<Shape> shapes() const {
    const auto own = info_.shape().subspan(info_.batch_rank);
    const std::int64_t rows = own[0].size;
    if (own.size() == 2) return {stored(layout_of(job_, slot_), rows, own[1].size)};
    if (rows == 1) return {{1}, {}, {1, 1}};
    return {{rows}, {rows, 1}, {1, rows}};
  }

  const Job& job_;
  Slot slot_;
  TensorInfo info_;
};

// The scalings that the problem could have. Those with blocks come last: where a shape fits two, as
// [1, 1] can, both give the same result.
std::vector<Signature> possible_scalings(Job job) {
  std::vector<Signature> possible;
  std::exception_ptr refusal;
  for (int i = 1; i < std::ssize(names_of<Scaling>()); ++i) {
    job.product().scaling = Scaling{i};
    try {
      possible.emplace_back(job.request);
    } catch (const Error&) {
      if (!refusal) refusal = std::current_exception();
    }
  }
  if (possible.empty()) std::rethrow_exception(refusal);
  std::ranges::stable_partition(
      possible, [](const Signature& x) { return !harness::has_block_scales(scaling_of(x)); });
  return possible;
}

Scaling infer_scaling(const Job& job) {
  std::string given;
  for (const Slot scale : kScales) {
    if (job.inputs.contains(scale)) {
      given += (given.empty() ? "" : " and ") + job.inputs.at(scale).label();
    }
  }
  if (given.empty()) return Scaling::none;
  std::string expected;
  for (const Signature& signature : possible_scalings(job)) {
    const auto fits = [&](Slot scale) {
      return !job.inputs.contains(scale) ||
             Scale(job, signature, scale).match(job.inputs.at(scale));
    };
    if (std::ranges::all_of(kScales, fits)) return scaling_of(signature);
    expected += fmt::format("\n  {:<12} {} and {}", name(scaling_of(signature)),
                            Scale(job, signature, Role::scale_a).expected(),
                            Scale(job, signature, Role::scale_b).expected());
  }
  reject("no scaling fits {}. The shapes expected of --scale-a and --scale-b are:{}", given,
         expected);
}

void fit_scale(Job& job, const Signature& signature, Slot slot) {
  const std::string_view scaling = name(scaling_of(signature));
  const Scale scale(job, signature, slot);
  const auto found = job.inputs.find(slot), matrix = job.inputs.find(matrix_of(slot));
  if (found == job.inputs.end()) {
    // A random scale suits a random matrix, but would quietly spoil a real one.
    if (!scale.is_used() || matrix == job.inputs.end()) return;
    reject("{} is missing. With scaling {}, {} needs a scale of shape {}.", scale.flag(), scaling,
           matrix->second.flag, scale.expected());
  }
  if (!scale.is_used()) {
    reject("{} is given, but --scaling is {}. Leave one of them out.", scale.flag(), scaling);
  }
  const std::optional<Shape> leading = scale.match(found->second);
  if (!leading) {
    reject("{} has the wrong shape for scaling {}. Expected {}.", found->second.label(), scaling,
           scale.expected());
  }
  share(job, slot, *leading);
}

}  // namespace

void fit_matrices(Job& job) {
  const Problem& p = job.product();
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
  job.product().scaling = asked ? *asked : infer_scaling(job);
  const Signature signature(job.request);
  for (const Slot scale : kScales) fit_scale(job, signature, scale);
}

}  // namespace gemmsmith::cli
