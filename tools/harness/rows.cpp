#include "harness/rows.h"

#include <array>
#include <cfloat>
#include <cmath>

#include "harness/image.h"

namespace gemmsmith::harness {
namespace {

// Rounding, comparing and tallying an element costs about as much as this many multiply-adds.
constexpr double kElementCost = 64;

void decode_row(const Placement& placement, const Bytes& image, std::int64_t row,
                std::span<double> values, std::int64_t product = 0) {
  const Matrix& matrix = placement.of(product);
  decode(placement.type, image.data() + matrix.at(row, 0) * size_of(placement.type),
         matrix.column_step(), values);
}

}  // namespace

ScaleTable::ScaleTable(const Placement& scales, Granularity granularity, const Bytes* values)
    : granularity_(granularity),
      columns_(scales.of(0).columns),
      values_(scales.of(0).rows * columns_) {
  for (std::int64_t i = 0; values != nullptr && i < scales.of(0).rows; ++i) {
    decode_row(scales, *values, i, std::span(values_).subspan(i * columns_, columns_));
  }
}

double& ScaleTable::covering(std::int64_t row, std::int64_t column) {
  return values_[row / rows_per_scale(granularity_) * columns_ +
                 column / columns_per_scale(granularity_)];
}

std::span<const double> ScaleTable::row(std::int64_t i) const {
  return std::span(values_).subspan(i * columns_, columns_);
}

void ScaleTable::cover(std::int64_t row, std::int64_t column, double element, Type type) {
  double& top = covering(row, column);
  if (std::abs(element) > top || (std::isnan(element) && type == int8)) top = std::abs(element);
}

void ScaleTable::fit(Type type, bool power_of_two) {
  for (double& scale : values_) {
    scale = static_cast<float>(scale) / static_cast<float>(largest(type));
    if (scale < FLT_MIN) scale = FLT_MIN;
    if (power_of_two) scale = next_power_of_two(scale);
  }
}

double next_power_of_two(double x) {
  int exponent = 0;
  return !std::isfinite(x) || std::frexp(x, &exponent) == 0.5 ? x : std::ldexp(1.0, exponent);
}

std::vector<double> input_row(const Workload& workload, Slot slot, std::int64_t row,
                              std::int64_t product) {
  std::vector<double> values(workload.placement(slot).of(0).columns);
  decode_row(workload.placement(slot), workload.image(slot), row, values, product);
  return values;
}

Expected exactly(Type type, double value) {
  std::array<std::byte, 4> rounded{};
  encode(type, value, rounded.data());
  return {decode(type, rounded.data())};
}

Report compare_rows(const Workload& workload, Slot slot, double budget,
                    const std::function<std::vector<Expected>(std::int64_t)>& expected_row) {
  const Placement& placement = workload.placement(slot);
  const Type type = placement.type;
  const Matrix& matrix = placement.of(0);
  const double affordable = budget / kElementCost / static_cast<double>(matrix.columns + 1);
  Bytes result = workload.download(slot);
  Tally tally;
  for (const std::int64_t row : even_sample(matrix.rows, std::llround(affordable) + 2)) {
    for (std::int64_t column = 0; auto [want, bound] : expected_row(row)) {
      const std::byte* stored = &result[matrix.at(row, column) * size_of(type)];
      const double got = decode(type, stored);
      if (want == 0 && bound == 0 && std::signbit(got) != std::signbit(want)) {
        want = std::copysign(DBL_MIN, want);
      }
      tally.add({0, row, column++, got, want, bound}, type, stored);
    }
  }
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    poison_row(result, placement, matrix, row, output_poison(type));
  }
  Report report = tally.report();
  count_strays(report, result, placement);
  return report;
}

}  // namespace gemmsmith::harness
