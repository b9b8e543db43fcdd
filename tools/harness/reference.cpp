#include "harness/reference.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/sum.h"

namespace gemmsmith::harness {
namespace {

// One product's part of an input. An operand that the problem lacks reads as `absent`.
class Input {
 public:
  Input(const Workload& workload, Role role, std::int64_t product, double absent = 0)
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

// Rows of A or B over one block of K, each multiplied by its scale.
class ScaledRows {
 public:
  ScaledRows(const Workload& workload, Role role, Role scale, std::int64_t product)
      : elements_(workload, role, product),
        scales_(workload, scale, product, 1),
        rows_per_scale_(rows_per_scale(workload.problem().scaling, scale)),
        block_scales_(has_block_scales(workload.problem().scaling)) {}

  [[nodiscard]] std::int64_t k() const { return elements_.columns(); }

  /// Returns the largest magnitude.
  double read(std::int64_t row, std::int64_t first_k, std::span<double> values) const {
    const double scale = scales_.at(rows_per_scale_ == 0 ? 0 : row / rows_per_scale_,
                                    block_scales_ ? first_k / kScaleBlock : 0);
    elements_.read(row, first_k, values);
    double top = 0;
    for (double& value : values) {
      value *= scale;
      top = std::max(top, std::abs(value));
    }
    return top;
  }

 private:
  Input elements_, scales_;
  std::int64_t rows_per_scale_;
  bool block_scales_;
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

std::vector<Sum> dot_products(const Workload& workload, const Patch& patch) {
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
      b_tops[j] = b.read(patch.first_column + j, first_k, std::span(&b_rows[j * terms], terms));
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

Arithmetic arithmetic(const Problem& p, bool on_gpu) {
  if (p.d == int32) return Arithmetic::exact;
  if (p.a == tf32) return Arithmetic::tf32;
  if (!on_gpu || size_of(p.a) != 1 || p.a == int8) return Arithmetic::fp32;
  return p.fast_accum ? Arithmetic::fp8_fast : Arithmetic::fp8_promoted;
}

}  // namespace

std::vector<Expected> reference(const Workload& workload, const Patch& patch) {
  const Problem& p = workload.problem();
  const Arithmetic kind = arithmetic(p, workload.device().is_gpu());
  const std::int64_t product = patch.rows.front().product;
  const Input c(workload, Role::c, product), bias(workload, Role::bias, product);

  std::vector<Expected> results;
  results.reserve(patch.rows.size() * patch.columns);
  for (std::int64_t i = 0; const Sum& sum : dot_products(workload, patch)) {
    const std::int64_t row = patch.rows[i / patch.columns].d;
    const std::int64_t column = patch.first_column + i % patch.columns;
    const double scaled = p.alpha * sum.value();
    const double old = p.beta * c.at(row, column), offset = bias.at(0, column);
    const double value = scaled + old + offset;
    // Up to eight roundings to FP32, in any order.
    const double epilogue = 0x1p-21 * (std::abs(scaled) + std::abs(old) + std::abs(offset));
    const double error = std::abs(p.alpha) * sum.error(kind) + epilogue;
    const double rounding = spacing(p.d.value(), std::abs(value) + error) / 2;
    results.push_back({value, kind == Arithmetic::exact ? 0 : error + rounding});
    ++i;
  }
  return results;
}

}  // namespace gemmsmith::harness
