#include "bench/tuner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "harness/gpu.h"
#include "harness/product.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::bench {
namespace {

// A lesser gain may be noise, and is not worth a kernel.
constexpr double kLeastGain = 1.02;

// Equal shares would flatter the tiles that happen to fit them.
std::vector<std::int32_t> random_ends(std::int64_t rows, std::int64_t experts) {
  std::vector<std::int32_t> ends(experts);
  std::mt19937 random(rows);
  for (std::int64_t i = 0; i < rows; ++i) ++ends[random() % experts];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return ends;
}

// A launch whose kernel `m` picks.
harness::Setup setup_at(const Problem& p, std::int64_t m) {
  harness::Setup setup{.m = harness::takes_hint(p) ? p.m.max : m,
                       .expected_m = harness::takes_hint(p) ? m : 0};
  if (p.form == Form::experts) setup.tables.ends = random_ends(m, p.batch.max);
  if (p.form == Form::masked) setup.tables.counts.assign(p.batch.max, static_cast<std::int32_t>(m));
  if (p.form == Form::groups) setup.groups.assign(p.batch.max, {.m = m, .n = p.n, .k = p.k});
  return setup;
}

std::pair<Schedule, Range> planned_at(const std::vector<Kernel>& plan, std::int64_t m) {
  for (const Kernel& kernel : plan) {
    for (const Range range : kernel.serves) {
      if (range.min <= m && m <= range.max) return {kernel.schedule, range};
    }
  }
  reject("m is {}, which is outside the problem's range.", m);
}

}  // namespace

Contender scheduled(std::string name, const Context& context, Options options,
                    const Schedule& schedule, const Inputs& inputs) {
  if (auto* gpu = dynamic_cast<harness::Gpu*>(&inputs->workload().device())) gpu->bind_thread();
  options.schedule = schedule;
  try {
    const Gemm gemm = context.compile(inputs->problem(), options);
    return ours(std::move(name), gemm, inputs);
  } catch (const Error& error) {
    return {std::move(name), [error]() -> std::vector<Variant> { throw Error(error); }};
  }
}

Tuner::Tuner(const Context& context, harness::Device& device, const Problem& problem,
             const Options& options)
    : context_(context),
      device_(device),
      problem_(problem),
      options_(options),
      plan_(context.plan(problem, options)) {}

std::vector<Timing> Tuner::time(std::int64_t m, const std::vector<Schedule>& schedules,
                                Deadline deadline) const {
  const auto inputs = rotations(device_, problem_, setup_at(problem_, m)).front();
  const Deadline last_start = halfway_to(deadline);
  std::vector<Contender> field(schedules.size());
  run_in_parallel(std::ssize(field), [&](std::int64_t i) {
    if (i > 1 && Deadline::clock::now() > last_start) return;
    field[i] = scheduled("", context_, options_, schedules[i], inputs);
  });
  field.erase(std::ranges::find_if(field, [](const Contender& x) { return !x.variants; }),
              field.end());
  return race(device_, field, deadline);
}

Trial Tuner::run(Range m, int candidates, Deadline deadline) const {
  const auto [planned, served] = planned_at(plan_, m.max);
  Problem exact = problem_;
  exact.m = m.max;
  std::vector<Schedule> schedules{planned};
  for (const Kernel& kernel : context_.candidates(exact, options_)) {
    if (std::ssize(schedules) > candidates) break;
    if (std::ranges::count(schedules, kernel.schedule) == 0) schedules.push_back(kernel.schedule);
  }

  Trial trial;
  const auto tally = [&trial](const std::vector<Timing>& timings) {
    for (const Timing& timing : timings) {
      if (!timing.us) trial.faults.push_back(timing.note);
    }
    return timings;
  };
  const std::vector<Timing> timings = tally(time(m.max, schedules, deadline));
  trial.schedules = static_cast<int>(timings.size() - trial.faults.size());
  trial.planned_us = timings.front().us.value_or(0);
  Winner winner{.m = m.max, .us = trial.planned_us, .planned_us = trial.planned_us};
  for (std::size_t i = 1; i < timings.size(); ++i) {
    if (const auto us = timings[i].us; us && *us < winner.us) {
      winner.schedule = schedules[i];
      winner.us = *us;
    }
  }
  if (kLeastGain * winner.us >= trial.planned_us) return trial;

  // Where the two ends are one, this still guards against the luck of the best of many.
  const std::int64_t least = std::max(m.min, served.min);
  if (Deadline::clock::now() < deadline) {
    const std::vector<Timing> pair = tally(time(least, {planned, winner.schedule}, deadline));
    const bool holds = pair[1].us && pair[1].us < pair[0].us;
    if (!pair[1].us || (!holds && least == m.max)) return trial;
    if (holds) winner.m.min = least;
  }
  for (double* us : {&winner.us, &winner.planned_us}) *us = std::round(*us * 1e3) / 1e3;
  trial.winner = winner;
  return trial;
}

}  // namespace gemmsmith::bench
