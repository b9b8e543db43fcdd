// A quantiser's tensors, and their definition, to which a result must agree bit for bit.
#include <functional>

#include "harness/kinds.h"
#include "harness/rows.h"

namespace gemmsmith::harness {
namespace {

using R = QuantizerRole;

// The scales that the definition gives.
ScaleTable scales_of(const QuantizerProblem& p, const Workload& workload) {
  const Placement& placement = workload.placement(R::scale);
  if (p.given_scale) return {placement, p.granularity, &workload.image(R::scale)};
  ScaleTable scales(placement, p.granularity);
  for (std::int64_t row = 0; row < workload.setup().m; ++row) {
    for (std::int64_t column = 0; const double x : input_row(workload, R::x, row)) {
      scales.cover(row, column++, x, p.q);
    }
  }
  scales.fit(p.q, p.power_of_two);
  return scales;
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
  return place_scales(problem, setup, slot);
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
  ScaleTable scales = scales_of(problem, workload);
  Report report = compare_rows(workload, R::scale, budget, [&](std::int64_t row) {
    std::vector<Expected> expected;
    for (const double scale : scales.row(row)) expected.push_back({scale});
    return expected;
  });
  report.subject = "scale";
  if (!report.ok()) return report;
  return compare_rows(workload, R::q, budget, [&](std::int64_t row) {
    std::vector<Expected> expected;
    for (std::int64_t column = 0; const double x : input_row(workload, R::x, row)) {
      const float inverse = 1 / static_cast<float>(scales.covering(row, column++));
      expected.push_back(exactly(problem.q, static_cast<float>(x) * inverse));
    }
    return expected;
  });
}

}  // namespace gemmsmith::harness
