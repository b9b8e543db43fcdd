// A norm's tensors, and its reference in FP64 with a bound on what FP32 may lose.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>

#include "harness/kinds.h"
#include "harness/rows.h"

namespace gemmsmith::harness {
namespace {

using R = NormRole;

constexpr double kRoundoff = 0x1p-24;

class Reference {
 public:
  Reference(const NormProblem& problem, const Workload& workload)
      : p_(problem), workload_(workload), weight_(p_.k, 1), bias_(p_.k, 0) {
    if (p_.weight) weight_ = input_row(workload, R::weight, 0);
    for (double& x : weight_) x += p_.weight_offset;
    if (p_.bias) bias_ = input_row(workload, R::bias, 0);
  }

  [[nodiscard]] std::vector<Expected> h(std::int64_t row, Type type) const {
    const auto in_fp32 = [](double a, double b) {
      return static_cast<float>(a) + static_cast<float>(b);
    };
    std::vector<double> x = input_row(workload_, R::x, row);
    for (const Slot term : {R::residual, R::second_residual}) {
      if (workload_.has(term))
        std::ranges::transform(x, input_row(workload_, term, row), x.begin(), in_fp32);
    }
    std::vector<Expected> rounded(x.size());
    std::ranges::transform(x, rounded.begin(), std::bind_front(exactly, type));
    return rounded;
  }

  // Before it is scaled or rounded to its type.
  [[nodiscard]] std::vector<Expected> y(std::int64_t row) const {
    std::vector<Expected> y = h(row, f32);
    const auto k = static_cast<double>(p_.k);
    const auto average = [&](const auto& term) {
      double sum = 0;
      for (const Expected& x : y) sum += term(x.want);
      return sum / k;
    };
    // Every target keeps at least four sums side by side.
    const double summing = (k / 4 + 16) * kRoundoff;
    const double mean = p_.centered ? average(std::identity()) : 0;
    const double drift = p_.centered ? summing * average([](double x) { return std::abs(x); }) : 0;
    const double factor =
        1 / std::sqrt(average([&](double x) { return (x - mean) * (x - mean); }) + p_.eps);
    // An error in the mean moves each result, and adds its square to the variance.
    const double shift = drift * factor, relative = (summing + shift * shift) / 2 + 12 * kRoundoff;
    for (std::size_t j = 0; j < y.size(); ++j) {
      const double weighted = (y[j].want - mean) * factor * weight_[j], want = weighted + bias_[j];
      const double bound =
          std::abs(weighted) * relative + std::abs(weight_[j]) * shift + std::abs(want) * kRoundoff;
      y[j] = {want, std::isfinite(bound) ? bound : 0};
    }
    return y;
  }

 private:
  const NormProblem& p_;
  const Workload& workload_;
  std::vector<double> weight_, bias_;
};

// A computed scale must lie between those of the least and of the most that y may be.
Report check_scales(const NormProblem& p, const Workload& workload, const Reference& reference,
                    const ScaleTable& stored, double budget) {
  ScaleTable least(workload.placement(R::scale), p.granularity,
                   p.given_scale ? &workload.image(R::scale) : nullptr);
  ScaleTable most = least;
  if (!p.given_scale) {
    for (std::int64_t row = 0; row < workload.setup().m; ++row) {
      for (std::int64_t column = 0; const auto& [want, bound] : reference.y(row)) {
        least.cover(row, column, std::fdim(std::abs(want), bound), *p.y);
        most.cover(row, column++, std::abs(want) + bound, *p.y);
      }
    }
    least.fit(*p.y, p.power_of_two);
    most.fit(*p.y, p.power_of_two);
  }
  return compare_rows(workload, R::scale, budget, [&](std::int64_t row) {
    std::vector<Expected> expected;
    for (std::size_t j = 0; const double got : stored.row(row)) {
      const double low = least.row(row)[j], high = most.row(row)[j++];
      const double allowed = p.power_of_two ? next_power_of_two(got) : got;
      expected.push_back({allowed >= low && allowed <= high ? allowed : high});
    }
    return expected;
  });
}

// What may be stored for `y`. An 8-bit type saturates.
Expected stored_as(Type type, Expected y, double scale) {
  double want = y.want / scale;
  if (type == int8 && std::isnan(want)) return {0};
  if (size_of(type) == 1)
    want = std::clamp(want, type == int8 ? -128 : -largest(type), largest(type));
  if (!std::isfinite(want)) return {want};
  const double bound = y.bound / scale + 3 * kRoundoff * std::abs(want) + FLT_MIN;
  return {want, bound + spacing(type, std::abs(want) + bound) / 2};
}

}  // namespace

Setup complete(const NormProblem& problem, Setup setup) {
  setup.m = setup.m.value_or(problem.m.max);
  for (const auto& [result, input] : setup.overwrites)
    setup.misalign[result] = setup.misalign[input];
  return setup;
}

Placement place(const NormProblem& p, const Setup& setup, Slot slot) {
  if (slot == R::scale) return place_scales(p, setup, slot);
  if (slot == R::weight || slot == R::bias) {
    return place_strided(setup, slot, (slot == R::weight ? p.weight : p.bias).value(), 1, p.k, {});
  }
  const Layout& layout = slot == R::x     ? p.x_layout
                         : slot == R::y   ? p.y_layout
                         : slot == R::sum ? p.sum_layout
                                          : p.residual_layout;
  return place_strided(setup, slot, slot == R::y ? p.y.value() : p.x, setup.m.value(), p.k, layout);
}

// Gaps hold the results' poison, which is a NaN, since any input may become a result.
Drawing drawing(const NormProblem& /*problem*/, const Workload& /*workload*/, Slot slot) {
  return {kOutputPoison, slot == R::scale ? Draw(std::bind_front(fill_scales, int8)) : Draw()};
}

Junk junk(const NormProblem& /*problem*/, const Setup& /*setup*/) { return {kHuge, 4}; }

std::vector<Pass> passes(const NormProblem& p, const Workload& workload) {
  const auto elements = static_cast<double>(workload.setup().m.value() * p.k);
  const int bytes = size_of(p.x) * (p.second_residual ? 4
                                    : p.residual      ? 3
                                                      : 1) +
                    size_of(p.y.value());
  return {{R::y, workload.slots(), 4 * elements, elements * bytes}};
}

Report check(const NormProblem& p, const Workload& workload, Slot /*result*/, double budget) {
  const Reference reference(p, workload);
  if (p.residual) {
    Report report = compare_rows(workload, R::sum, budget,
                                 [&](std::int64_t row) { return reference.h(row, p.x); });
    report.subject = "sum";
    if (!report.ok()) return report;
  }
  std::optional<ScaleTable> scales;
  if (workload.has(R::scale)) {
    const Bytes stored = workload.download(R::scale);
    scales.emplace(workload.placement(R::scale), p.granularity, &stored);
    Report report = check_scales(p, workload, reference, *scales, budget);
    report.subject = "scale";
    if (!report.ok()) return report;
  }
  return compare_rows(workload, R::y, budget, [&](std::int64_t row) {
    std::vector<Expected> y = reference.y(row);
    for (std::int64_t column = 0; Expected & x : y) {
      x = stored_as(*p.y, x, scales ? scales->covering(row, column++) : 1);
    }
    return y;
  });
}

}  // namespace gemmsmith::harness
