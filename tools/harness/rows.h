// What the checks share that take one matrix, row by row.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "harness/workload.h"

namespace gemmsmith::harness {

/// An FP8 scale passes over NaN, so what must not reach one holds this instead. It is near the
/// largest f16, and far above it in the other types.
constexpr std::uint16_t kHuge = 0x7b7b;

/// `problem` is a quantiser's or a norm's.
Placement place_scales(const auto& problem, const Setup& setup, Slot slot) {
  const std::int64_t m = setup.m.value(), k = problem.k;
  // With no elements, no scale is written either.
  const bool none = (m == 0 || k == 0) && !problem.given_scale;
  return place_strided(
      setup, slot, f32, none ? 0 : count_scales(m, rows_per_scale(problem.granularity)),
      count_scales(k, columns_per_scale(problem.granularity)), problem.scale_layout);
}

/// One value for each scale.
class ScaleTable {
 public:
  /// Of zeros, or else of `values`, a whole buffer of the scales.
  ScaleTable(const Placement& scales, Granularity granularity, const Bytes* values = nullptr);

  /// That of an element of the matrix.
  double& covering(std::int64_t row, std::int64_t column);
  [[nodiscard]] std::span<const double> row(std::int64_t i) const;
  /// Raises the value that covers an element to its magnitude, by the rule of an 8-bit `type`.
  void cover(std::int64_t row, std::int64_t column, double element, Type type);
  /// Turns each largest magnitude into its scale.
  void fit(Type type, bool power_of_two);

 private:
  Granularity granularity_;
  std::int64_t columns_;
  std::vector<double> values_;
};

/// The smallest that is not below `x`.
double next_power_of_two(double x);

std::vector<double> input_row(const Workload& workload, Slot slot, std::int64_t row,
                              std::int64_t product = 0);

/// With no bound, the sign of a zero counts too.
struct Expected {
  double want = 0, bound = 0;
};

/// `value`, rounded to `type`.
Expected exactly(Type type, double value);

/// Compares as many rows of a result as `budget` allows, and looks for stray writes.
Report compare_rows(const Workload& workload, Slot slot, double budget,
                    const std::function<std::vector<Expected>(std::int64_t row)>& expected_row);

}  // namespace gemmsmith::harness
