#include "harness/product_reference.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/image.h"
#include "harness/random_weights.h"
#include "harness/sum.h"

namespace gemmsmith::harness {
namespace {

// One product's part of an input. An operand that the problem lacks reads as `absent`.
class Input {
 public:
  Input(const Workload& workload, Slot role, std::int64_t product, double absent = 0)
      : absent_(absent) {
    if (!uses(workload.problem(), role)) return;
    type_ = workload.placement(role).type;
    size_ = size_of(type_);
    matrix_ = &workload.placement(role).of(product);
    image_ = workload.image(role).data();
  }

  [[nodiscard]] std::int64_t columns() const { return matrix_->columns; }

  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const {
    return matrix_ != nullptr ? decode(type_, address(row, column)) : absent_;
  }
  void read(std::int64_t row, std::int64_t first_column, std::span<double> values) const {
    decode(type_, address(row, first_column), matrix_->column_step(), values);
  }

 private:
  [[nodiscard]] const std::byte* address(std::int64_t row, std::int64_t column) const {
    return image_ + matrix_->at(row, column) * size_;
  }

  double absent_;
  Type type_ = f32;
  std::int64_t size_ = 0;
  const Matrix* matrix_ = nullptr;
  const std::byte* image_ = nullptr;
};

// One product's B, if that is packed.
class PackedInput {
 public:
  PackedInput(const Workload& workload, std::int64_t product)
      : p_(workload.problem()),
        unpacked_(workload.setup().unpacked.get()),
        matrix_(workload.placement(Role::b).index(product)),
        drawn_(p_.packing.value(), row_random(workload.setup().seed, Role::b, matrix_, 0)) {}

  void read(std::int64_t row, std::int64_t first_k, std::span<double> values) const {
    if (unpacked_ == nullptr) return drawn_.read(row, first_k, values);
    std::copy_n(&(*unpacked_)[(matrix_ * p_.n + row) * p_.k + first_k], values.size(),
                values.begin());
  }

 private:
  const Problem& p_;
  const std::vector<float>* unpacked_;
  std::int64_t matrix_;
  RandomWeights drawn_;
};

// Rows of A or B over one block of K, each multiplied by its scale.
class ScaledRows {
 public:
  ScaledRows(const Workload& workload, Slot role, Slot scale, std::int64_t product)
      : elements_(workload, role, product),
        scales_(workload, scale, product, 1),
        granularity_(granularity_of(workload.problem(), scale)) {
    if (role == Role::b && workload.problem().packing) packed_.emplace(workload, product);
  }

  [[nodiscard]] std::int64_t k() const { return elements_.columns(); }

  /// Returns the largest magnitude.
  double read(std::int64_t row, std::int64_t first_k, std::span<double> values) const {
    const double scale =
        scales_.at(row / rows_per_scale(granularity_), first_k / columns_per_scale(granularity_));
    packed_ ? packed_->read(row, first_k, values) : elements_.read(row, first_k, values);
    double top = 0;
    for (double& value : values) {
      value *= scale;
      top = std::max(top, std::abs(value));
    }
    return top;
  }

 private:
  Input elements_, scales_;
  Granularity granularity_;
  std::optional<PackedInput> packed_;
};

// Four running sums, so that the compiler may use vectors.
Block multiply(std::span<const double> a, const double* b) {
  constexpr std::size_t kLanes = 4;
  std::array<double, kLanes> sum{}, magnitude{};
  const auto add = [&](std::size_t first, std::size_t lanes) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      const double product = a[first + lane] * b[first + lane];
      sum[lane] += product;
      magnitude[lane] += std::abs(product);
    }
  };
  std::size_t i = 0;
  for (; i + kLanes <= a.size(); i += kLanes) add(i, kLanes);
  add(i, a.size() - i);
  return {.terms = std::ssize(a),
          .sum = sum[0] + sum[1] + sum[2] + sum[3],
          .magnitude = magnitude[0] + magnitude[1] + magnitude[2] + magnitude[3]};
}

// Column j of D takes row `first + step * j` of B.
struct RowsOfB {
  std::int64_t first = 0, step = 1;
};

std::vector<Sum> dot_products(const Workload& workload, const Patch& patch, RowsOfB rows) {
  const std::int64_t product = patch.rows.front().product;
  const ScaledRows a(workload, Role::a, Role::scale_a, product);
  const ScaledRows b(workload, Role::b, Role::scale_b, product);
  std::vector<Sum> sums(patch.rows.size() * patch.columns);
  std::vector<double> a_row, b_rows, b_tops(patch.columns);

  for (std::int64_t first_k = 0; first_k < a.k(); first_k += kScaleBlock) {
    const std::int64_t terms = std::min(kScaleBlock, a.k() - first_k);
    a_row.resize(terms);
    b_rows.resize(patch.columns * terms);
    for (std::int64_t j = 0; j < patch.columns; ++j) {
      b_tops[j] = b.read(rows.first + rows.step * (patch.first_column + j), first_k,
                         std::span(&b_rows[j * terms], terms));
    }
    for (std::int64_t i = 0; i < std::ssize(patch.rows); ++i) {
      if (patch.rows[i].a < 0) continue;
      const double a_top = a.read(patch.rows[i].a, first_k, a_row);
      for (std::int64_t j = 0; j < patch.columns; ++j) {
        Block block = multiply(a_row, &b_rows[j * terms]);
        block.top = a_top * b_tops[j];
        sums[i * patch.columns + j].add(block);
      }
    }
  }
  return sums;
}

Arithmetic packed_arithmetic(Type a, const Packing& x, Shortcuts allowed) {
  const bool is_int4 = x.code == Code::int4, rounds = is_int4 && allowed.rounded_weights;
  if (rounds && a == bf16 && x.scale == ScaleType::bf16) return Arithmetic::bf16_weights;
  if (rounds && a == f16 && x.scale == ScaleType::f16) return Arithmetic::f16_weights;
  const bool fits_fp8 = is_int4 || x == Packing{Code::e2m1, 32, ScaleType::e8m0};
  return a == e4m3 && fits_fp8 && allowed.fp8_sums ? Arithmetic::fp8_promoted : Arithmetic::fp32;
}

// What a symbol stands for at each element of a patch, row after row.
class Binder {
 public:
  using Values = std::vector<Estimate>;

  Binder(const Workload& workload, const Patch& patch) : workload_(workload), patch_(patch) {}

  [[nodiscard]] Values bind(const Symbol& symbol) const {
    const Problem& p = workload_.problem();
    const std::string& name = symbol.name;
    const bool halves = p.gating == Gating::halves;
    if (name == "acc") return products({});
    for (std::size_t i = 0; i < p.operands.size(); ++i) {
      if (p.operands[i].name == name) return named(input(named_role(i)), symbol.extent);
    }
    if (name == "gate") return products({0, halves ? 1 : 2});
    if (name == "up") return products(halves ? RowsOfB{width()} : RowsOfB{1, 2});
    if (name == "alpha") return each([&](auto, auto) { return p.alpha; });
    if (name == "beta") return each([&](auto, auto) { return p.beta; });
    if (name == "c") return named(input(Role::c), Extent::matrix);
    return each([bias = input(Role::bias)](auto, auto column) { return bias.at(0, column); });
  }

 private:
  [[nodiscard]] std::int64_t width() const {
    return workload_.placement(Role::d).of(patch_.rows.front().product).columns;
  }

  [[nodiscard]] Input input(Slot role) const {
    return {workload_, role, patch_.rows.front().product};
  }

  template <class At>
  [[nodiscard]] Values each(At at) const {
    Values values;
    values.reserve(patch_.rows.size() * patch_.columns);
    for (const Row& row : patch_.rows) {
      for (std::int64_t j = 0; j < patch_.columns; ++j) {
        values.push_back({at(row.d, patch_.first_column + j)});
      }
    }
    return values;
  }

  [[nodiscard]] Values named(const Input& x, Extent extent) const {
    return each([&](std::int64_t row, std::int64_t column) {
      if (extent == Extent::matrix) return x.at(row, column);
      return x.at(extent == Extent::m ? row : extent == Extent::n ? column : 0, 0);
    });
  }

  [[nodiscard]] Values products(RowsOfB rows) const {
    const Arithmetic kind = arithmetic_of(workload_.problem(), workload_);
    Values values;
    for (const Sum& sum : dot_products(workload_, patch_, rows)) {
      values.push_back({sum.value(), std::isfinite(sum.value()) ? sum.error(kind) : 0});
    }
    return values;
  }

  const Workload& workload_;
  const Patch& patch_;
};

std::string epilogue_of(const Problem& p) {
  if (!p.epilogue.empty()) return p.epilogue;
  return std::string(p.alpha != 1 ? "alpha * acc" : "acc") +
         (p.beta != 0 ? " + beta * c[m,n]" : "") + (p.bias ? " + bias[n]" : "");
}

}  // namespace

Arithmetic arithmetic_of(const Problem& p, const Workload& workload) {
  if (p.packing) return packed_arithmetic(p.a, *p.packing, workload.setup().shortcuts);
  if (p.d == int32) return Arithmetic::exact;
  if (p.a == tf32) return Arithmetic::tf32;
  if (!workload.device().is_gpu() || size_of(p.a) != 1 || p.a == int8) return Arithmetic::fp32;
  return p.fast_accum ? Arithmetic::fp8_fast : Arithmetic::fp8_promoted;
}

std::vector<Estimate> reference(const Workload& workload, const Patch& patch) {
  const Expression expression = parse_expression(epilogue_of(workload.problem()));
  const Binder binder(workload, patch);
  std::vector<Binder::Values> bound;
  bound.reserve(expression.symbols.size());
  for (const Symbol& symbol : expression.symbols) bound.push_back(binder.bind(symbol));

  std::vector<Estimate> results(patch.rows.size() * patch.columns), symbols(bound.size()), scratch;
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (std::size_t j = 0; j < bound.size(); ++j) symbols[j] = bound[j][i];
    results[i] = evaluate(expression, symbols, scratch);
  }
  return results;
}

}  // namespace gemmsmith::harness
