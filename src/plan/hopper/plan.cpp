#include "plan/hopper/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/fail.h"
#include "core/math.h"
#include "core/types.h"
#include "core/validate.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "plan/hopper/grid.h"

namespace gemmsmith::hopper {
namespace {

// The values of M that can pick a kernel. With a hint, that includes those below the range.
Range picking_range(const Problem& p) {
  return {takes_hint(p) ? 1 : std::max<std::int64_t>(p.m.min, 1),
          std::max<std::int64_t>(p.m.max, 1)};
}

// A layer's kernels are chosen for the same M whatever its range, which only says which of them
// it needs. So a cache that was filled for one range serves every range within it. The other forms
// and a transposed A have M in their strides, which decide what is legal.
bool shares_plan_across_ranges(const Problem& p) {
  return p.m.min != p.m.max && !p.a_layout.transposed &&
         (p.form == Form::dense || p.form == Form::experts);
}

// Past these rows, other kernels would gain little.
Problem with_every_m(Problem p) {
  constexpr std::int64_t kRows = 16384, kRowsOfAnExpert = 2048;
  p.m = up_to(std::clamp(kRowsOfAnExpert * p.batch.max, kRows, kMaxSize));
  return p;
}

// Multiples of 8, thinned out to `per_octave`.
std::int64_t sample_from(std::int64_t m, std::int64_t per_octave) {
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)));
  return round_up(m, std::max<std::int64_t>(octave / per_octave, 8));
}

// The last is the range's end.
std::vector<std::int64_t> sample(Range range, std::int64_t per_octave) {
  std::vector<std::int64_t> ms;
  for (std::int64_t m = range.min; m <= range.max; ++m) {
    m = std::min(sample_from(m, per_octave), range.max);
    ms.push_back(m);
  }
  return ms;
}

// Each M counts in proportion to the stretch before it, on a logarithmic scale. Powers of two count
// more, as servers round their batches to them.
double weight(const std::vector<std::int64_t>& ms, std::size_t i) {
  const double ratio = i > 0 ? static_cast<double>(ms[i]) / static_cast<double>(ms[i - 1]) : 2;
  return std::log(ratio) + (std::has_single_bit(static_cast<std::uint64_t>(ms[i])) ? 0.3 : 0);
}

struct Contender {
  const KernelSpec* spec;
  /// For each M sampled: the logarithm of the time, weighted.
  std::vector<double> costs;
};

// The candidates that are nearly the fastest at some M.
std::vector<Contender> contenders(const Problem& p, const Options& options, int sms,
                                  const std::vector<KernelSpec>& candidates,
                                  const std::vector<std::int64_t>& ms) {
  constexpr double kNearly = 1.04;
  std::vector<double> best(ms.size(), std::numeric_limits<double>::infinity());
  const auto has_a_chance = [&](const KernelSpec& spec) {
    const CostModel model(p, options, spec, sms);
    bool near = false;
    for (std::size_t i = 0; i < ms.size();) {
      const double time = model.at(ms[i]).microseconds;
      best[i] = std::min(best[i], time);
      near |= time <= kNearly * best[i];
      // More rows hardly ever take less time, so it has no chance until the best takes as long.
      for (++i; i < ms.size() && kNearly * best[i] < time;) ++i;
    }
    return near;
  };
  // A few from all over the list make a bar that lets the rest leap far.
  constexpr std::size_t kStride = 31;
  for (std::size_t i = 0; i < candidates.size(); i += kStride) has_a_chance(candidates[i]);
  // The first round sets the bar, which the second applies to all alike.
  std::vector<const KernelSpec*> hopefuls;
  for (const KernelSpec& spec : candidates) {
    if (has_a_chance(spec)) hopefuls.push_back(&spec);
  }
  std::vector<Contender> field;
  for (const KernelSpec* spec : hopefuls) {
    if (!has_a_chance(*spec)) continue;
    const CostModel model(p, options, *spec, sms);
    std::vector<double>& costs = field.emplace_back(Contender{spec, {}}).costs;
    for (std::size_t i = 0; i < ms.size(); ++i) {
      costs.push_back(weight(ms, i) * std::log(model.at(ms[i]).microseconds));
    }
  }
  return field;
}

// Greedily adds the kernel that saves the most time over the range, until little is left to save.
std::vector<KernelSpec> choose(const Problem& p, const Options& options, int sms) {
  const std::vector<KernelSpec> candidates = list_candidates(p, options);
  const std::vector<std::int64_t> ms = sample(picking_range(p), 16);
  const std::vector<Contender> field = contenders(p, options, sms, candidates, ms);

  constexpr double kWorthAKernel = 0.002;
  const auto lesser = [](double x, double y) { return std::min(x, y); };
  std::vector<double> best(ms.size(), std::numeric_limits<double>::infinity());
  std::vector<KernelSpec> chosen;
  for (double total = best[0]; std::ssize(chosen) < kMaxKernels;) {
    std::vector<double> totals;
    totals.reserve(field.size());
    for (const auto& [spec, cost] : field) {
      totals.push_back(
          std::inner_product(cost.begin(), cost.end(), best.begin(), 0.0, std::plus(), lesser));
    }
    const auto pick = std::ranges::min_element(totals) - totals.begin();
    if (total - totals[pick] < kWorthAKernel) break;
    total = totals[pick];
    std::ranges::transform(best, field[pick].costs, best.begin(), lesser);
    chosen.push_back(*field[pick].spec);
  }
  return chosen;
}

void check_tile_count(const Problem& p, const KernelSpec& spec) {
  const std::int64_t blocks = most_tiles(p, spec, p.m.max, p.batch.max) * spec.cluster_blocks();
  if (blocks > kMaxBlocks) {
    fail(Status::unsupported,
         "The problem has {} tiles of {}x{}; one launch takes {}. Lower m or batch.", blocks,
         spec.choice.tile.m, spec.choice.tile.n, kMaxBlocks);
  }
}

std::string loads(const Side& side) {
  switch (side.load) {
    case Load::host_map:
      return "TMA";
    case Load::device_map:
    case Load::device_map_if_aligned:
      return "TMA with maps built on the device";
    default:
      return "threads";
  }
}

Kernel describe(const Problem& p, const Options& options, const KernelSpec& s, std::int64_t m,
                int sms) {
  const Estimate e = CostModel(p, options, s, sms).at(m);
  return {
      .schedule = s.schedule(),
      .threads = s.threads,
      .registers = s.registers,
      .shared_bytes = static_cast<int>(s.shared_bytes),
      .estimated_us = e.microseconds,
      .reason = fmt::format("{}At M = {}, {:.0f} tiles run on {:.0f} multiprocessors, bound by {}. "
                            "A comes by {} and B by {}.",
                            s.choice.generic ? "Takes operands that turn out unaligned. " : "", m,
                            e.tiles, e.sms, e.bound, loads(s.a), loads(s.b))};
}

}  // namespace

int Plan::kernel_for(std::int64_t m) const {
  return std::ranges::lower_bound(stretches, m, {}, &Stretch::last_m)->kernel;
}

Plan make_plan(const Problem& problem, const Options& options, int sms) {
  const bool shared = shares_plan_across_ranges(problem);
  const std::vector<KernelSpec> chosen =
      choose(shared ? with_every_m(problem) : problem, options, sms);
  std::vector<CostModel> models;
  models.reserve(chosen.size());
  for (const KernelSpec& spec : chosen) models.emplace_back(problem, options, spec, sms);
  Plan plan;
  // Kernels are numbered as they first serve, which drops any that later picks have displaced.
  std::vector<int> numbers(chosen.size(), -1);
  constexpr std::int64_t kPerOctave = 256;
  Range range = picking_range(problem);
  if (shared) range.max = sample_from(range.max, kPerOctave);
  for (const std::int64_t m : sample(range, kPerOctave)) {
    std::vector<double> times;
    times.reserve(chosen.size());
    for (const CostModel& model : models) times.push_back(model.at(m).microseconds);
    const auto fastest = std::ranges::min_element(times) - times.begin();
    int& number = numbers[fastest];
    if (number < 0) {
      number = static_cast<int>(plan.kernels.size());
      plan.kernels.push_back(chosen[fastest]);
    }
    if (!plan.stretches.empty() && plan.stretches.back().kernel == number)
      plan.stretches.pop_back();
    plan.stretches.push_back({m, number});
  }
  if (std::ranges::any_of(plan.kernels, [](const KernelSpec& s) {
        return s.a.assumes_alignment() || s.b.assumes_alignment();
      })) {
    plan.generic = static_cast<int>(plan.kernels.size());
    plan.kernels.push_back(generic_kernel(problem));
  }
  for (const KernelSpec& spec : plan.kernels) check_tile_count(problem, spec);
  return plan;
}

std::vector<Kernel> describe(const Problem& problem, const Options& options, const Plan& plan,
                             int sms) {
  std::vector<std::vector<Range>> served(plan.kernels.size());
  std::int64_t first = std::min(picking_range(problem).min, problem.m.min);
  for (const auto& [last, kernel] : plan.stretches) {
    served[kernel].emplace_back(first, std::min(last, problem.m.max));
    first = last + 1;
  }
  std::vector<Kernel> kernels;
  for (std::size_t i = 0; i < served.size(); ++i) {
    const std::int64_t m = served[i].empty() ? problem.m.max : served[i].back().max;
    kernels.push_back(describe(problem, options, plan.kernels[i], m, sms));
    kernels.back().serves = served[i];
  }
  return kernels;
}

std::vector<Kernel> rank_candidates(const Problem& problem, const Options& options, int sms) {
  Problem largest = problem;
  largest.m = problem.m.max;
  std::vector<Kernel> kernels;
  for (const KernelSpec& spec : list_candidates(largest, options)) {
    kernels.push_back(describe(problem, options, spec, problem.m.max, sms));
    kernels.back().serves = {problem.m};
  }
  std::ranges::stable_sort(kernels, {}, &Kernel::estimated_us);
  return kernels;
}

}  // namespace gemmsmith::hopper
