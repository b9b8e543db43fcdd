#include "bench/rotation.h"

#include <algorithm>
#include <utility>

#include "util/parallel.h"

namespace gemmsmith::bench {

Rotation::Rotation(std::shared_ptr<harness::Workload> workload, harness::Pass pass)
    : workload_(std::move(workload)), pass_(std::move(pass)) {
  // Enough to hold 200 MB, four times an H100's L2 cache, but at most 64.
  const auto count =
      static_cast<std::size_t>(std::min(64.0, 200e6 / std::max(pass_.bytes, 1.0) + 2));
  while (sets_.size() < count) sets_.push_back(workload_->args(pass_, sets_.size()));
}

harness::Report Rotation::check() const {
  constexpr double kBudgetPerCore = 1e8;
  return workload_->check(pass_, kBudgetPerCore * usable_cores());
}

bool Rotation::accepts(const harness::Report& report, bool from_peer) const {
  constexpr double kTolerance = 5e-3;
  const auto* p = std::get_if<Problem>(&workload_->any_problem());
  // The bounds of a gradient's long sums are too wide to catch much, so the overall error is
  // limited too. Among very few elements, it may be large by chance.
  if (std::holds_alternative<ConvProblem>(workload_->any_problem()))
    return report.ok() && (report.checked < 8 || report.relative_error <= kTolerance);
  if (p == nullptr || report.ok() || !from_peer) return report.ok();
  const double tolerance = p->d == int32 ? 0 : p->fast_accum ? 4 * kTolerance : kTolerance;
  return report.unwritten + report.nans + report.strays == 0 && report.relative_error <= tolerance;
}

std::vector<Inputs> rotations(harness::Device& device, const harness::AnyProblem& problem,
                              harness::Setup setup) {
  // A chip draws less power on whole numbers, and may then run faster.
  setup.whole_numbers = false;
  // Every schedule, and every peer, is checked on these.
  setup.shortcuts = {.rounded_weights = device.is_gpu(), .fp8_sums = device.is_gpu()};
  const auto workload = std::make_shared<harness::Workload>(device, problem, std::move(setup));
  std::vector<Inputs> all;
  for (const harness::Pass& pass : workload->passes())
    all.push_back(std::make_shared<Rotation>(workload, pass));
  return all;
}

Inputs restated(const Inputs& like, const Problem& problem) {
  if (problem == like->problem()) return like;
  const harness::Setup& old = like->workload().setup();
  const harness::Setup setup{.seed = old.seed,
                             .m = problem.m == like->problem().m ? old.m : std::nullopt,
                             .batch = old.batch,
                             .tables = {.ends = old.tables.ends, .counts = old.tables.counts},
                             .groups = old.groups};
  return rotations(like->workload().device(), problem, setup).front();
}

}  // namespace gemmsmith::bench
