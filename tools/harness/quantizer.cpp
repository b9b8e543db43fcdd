// A quantiser's tensors, and their definition, to which a result must agree bit for bit.
#include <array>
#include <cfloat>
#include <cmath>
#include <functional>

#include "harness/kinds.h"

namespace gemmsmith::harness {
namespace {

using R = QuantizerRole;

// An FP8 scale passes over NaN, so x's gaps and the workspace hold this instead. It is near the
// largest f16, and far above it in the other types.
constexpr std::uint16_t kHuge = 0x7b7b;
// Rounding, comparing and tallying an element costs about as much as this many multiply-adds.
constexpr double kElementCost = 64;

std::vector<float> input_row(const Workload& workload, Slot slot, std::int64_t row) {
  const Type type = workload.placement(slot).type;
  const Matrix& matrix = workload.placement(slot).of(0);
  std::vector<double> values(matrix.columns);
  decode(type, workload.image(slot).data() + matrix.at(row, 0) * size_of(type), 1, values);
  return {values.begin(), values.end()};
}

// The scales that the definition gives.
class Scales {
 public:
  Scales(const QuantizerProblem& p, const Workload& workload)
      : granularity_(p.granularity),
        matrix_(workload.placement(R::scale).of(0)),
        values_(matrix_.rows * matrix_.columns) {
    if (p.given_scale) {
      values_ = input_row(workload, R::scale, 0);
      return;
    }
    for (std::int64_t row = 0; row < workload.setup().m; ++row) {
      for (std::int64_t column = 0; const float x : input_row(workload, R::x, row)) {
        float& top = covering(row, column++);
        if (std::abs(x) > top || (std::isnan(x) && p.q == int8)) top = std::abs(x);
      }
    }
    for (float& scale : values_) {
      scale /= static_cast<float>(largest(p.q));
      if (scale < FLT_MIN) scale = FLT_MIN;
    }
  }

  float& covering(std::int64_t row, std::int64_t column) {
    return values_[row / rows_per_scale(granularity_) * matrix_.columns +
                   column / columns_per_scale(granularity_)];
  }
  [[nodiscard]] std::span<const float> row(std::int64_t i) const {
    return std::span(values_).subspan(i * matrix_.columns, matrix_.columns);
  }

 private:
  Granularity granularity_;
  Matrix matrix_;
  std::vector<float> values_;
};

// `expected_row(i)` gives the values of row i, before they are rounded to the tensor's type.
template <class Row>
Report compare(const Workload& workload, Slot slot, double budget, Row expected_row) {
  const Placement& placement = workload.placement(slot);
  const Type type = placement.type;
  const Matrix& matrix = placement.of(0);
  const double affordable = budget / kElementCost / static_cast<double>(matrix.columns + 1);
  Bytes result = workload.download(slot);
  Tally tally;
  for (const std::int64_t row : even_sample(matrix.rows, std::llround(affordable) + 2)) {
    for (std::int64_t column = 0; const float value : expected_row(row)) {
      const std::byte* stored = &result[matrix.at(row, column) * size_of(type)];
      std::array<std::byte, 4> rounded{};
      encode(type, value, rounded.data());
      double want = decode(type, rounded.data());
      const double got = decode(type, stored);
      // The sign of a zero counts too.
      if (want == 0 && std::signbit(got) != std::signbit(want)) want = std::copysign(DBL_MIN, want);
      tally.add({0, row, column++, got, want, 0}, type, stored);
    }
  }
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    poison_row(result, placement, matrix, row, output_poison(type));
  }
  Report report = tally.report();
  count_strays(report, result, placement);
  return report;
}

}  // namespace

Setup complete(const QuantizerProblem& problem, Setup setup) {
  setup.m = setup.m.value_or(problem.m.max);
  return setup;
}

Placement place(const QuantizerProblem& problem, const Setup& setup, Slot slot) {
  const std::int64_t m = setup.m.value(), k = problem.k;
  if (slot == R::x) return place_strided(setup, slot, problem.x, m, k, problem.x_layout);
  if (slot == R::q) return place_strided(setup, slot, problem.q, m, k, problem.q_layout);
  // With no elements, no scale is written either.
  const bool none = (m == 0 || k == 0) && !problem.given_scale;
  return place_strided(
      setup, slot, f32, none ? 0 : count_scales(m, rows_per_scale(problem.granularity)),
      count_scales(k, columns_per_scale(problem.granularity)), problem.scale_layout);
}

// A given scale is small enough that some elements saturate in int8. Like a result, it is checked
// for stray writes.
Drawing drawing(const QuantizerProblem& /*problem*/, const Workload& /*workload*/, Slot slot) {
  return slot == R::x ? Drawing{kHuge} : Drawing{kOutputPoison, std::bind_front(fill_scales, int8)};
}

Junk junk(const QuantizerProblem& /*problem*/, const Setup& /*setup*/) { return {kHuge, 4}; }

std::vector<Pass> passes(const QuantizerProblem& problem, const Workload& workload) {
  const auto elements = static_cast<double>(workload.setup().m.value() * problem.k);
  return {{R::q, workload.slots(), elements, elements * (size_of(problem.x) + size_of(problem.q))}};
}

Report check(const QuantizerProblem& problem, const Workload& workload, Slot /*result*/,
             double budget) {
  Scales scales(problem, workload);
  Report report =
      compare(workload, R::scale, budget, [&](std::int64_t row) { return scales.row(row); });
  report.subject = "scale";
  if (!report.ok()) return report;
  return compare(workload, R::q, budget, [&](std::int64_t row) {
    std::vector<float> values = input_row(workload, R::x, row);
    for (std::int64_t column = 0; float& x : values) x *= 1 / scales.covering(row, column++);
    return values;
  });
}

}  // namespace gemmsmith::harness
