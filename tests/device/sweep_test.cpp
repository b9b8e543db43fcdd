#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "device/random_case.h"
#include "device/runner.h"
#include "device/watchdog.h"
#include "support/catch.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith::test {
namespace {

using harness::Random;

struct Trial {
  Case c{};
  /// Every set of constraints tried was refused, so the case runs with none.
  bool refused = false;
  std::optional<std::string> failure{};
};

bool honours(const Schedule& schedule, const Schedule& constraints) {
  const auto has = features(schedule);
  return std::ranges::all_of(features(constraints), [&](const std::string& wanted) {
    return std::ranges::find(has, wanted) != has.end();
  });
}

// Replaces the case's constraints with one of the schedules that meet them.
void pick_candidate(const Context& planner, Case& c, Random& random) {
  const std::vector<Kernel> kernels = planner.candidates(c.problem, c.options);
  if (kernels.empty()) fail(Status::runtime_failed, "there is no candidate, and no reason");
  const std::int64_t last = std::ssize(kernels) - 1;
  const std::int64_t rank = random.between(0, random.chance(0.4) ? std::min(last, 3L) : last);
  if (!honours(kernels[rank].schedule, c.options.schedule)) {
    fail(Status::runtime_failed, "a candidate is {}",
         fmt::join(features(kernels[rank].schedule), " "));
  }
  c.options.schedule = kernels[rank].schedule;
}

// Returns whether the planner took any of a few sets of constraints.
bool pick_constrained(const Context& planner, Case& c, Random& random) {
  constexpr int kAttempts = 4;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    c.options.schedule = random_constraints(random, c.problem, on_gpu());
    // The planner's own stages leave a neighbour no room on the multiprocessor.
    if (settings().neighbour && !c.options.schedule.stages && random.chance(0.6)) {
      c.options.schedule.stages = random.pick({2, 3});
    }
    try {
      pick_candidate(planner, c, random);
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::unsupported || c.options.schedule == Schedule{}) throw;
    }
  }
  c.options.schedule = {};
  return false;
}

Trial make_trial(const Context& planner, std::uint64_t index) {
  Random random{static_cast<std::uint64_t>(settings().seed), index};
  Trial trial{random_case(random, on_gpu(), index % settings().packed_every == 0)};
  // A wide range that is left to the planner takes many kernels.
  const Range m = trial.c.problem.m;
  if (random.chance(m.min == 0 ? 0.08 : 0.15)) return trial;
  try {
    trial.refused = !pick_constrained(planner, trial.c, random);
  } catch (const Error& error) {
    trial.failure = error.what();
  }
  return trial;
}

// Names the features whose cases fail most often, which points at the faulty part.
void print_suspects(const std::vector<Trial>& trials) {
  struct Count {
    int failed = 0, total = 0;
    [[nodiscard]] double rate() const { return failed / (total + 2.0); }
  };
  std::map<std::string, Count> counts;
  for (const Trial& trial : trials) {
    for (const std::string& feature : features(trial.c)) {
      counts[feature].failed += trial.failure ? 1 : 0;
      ++counts[feature].total;
    }
  }
  std::vector<std::pair<std::string, Count>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater{}, [](const auto& x) { return x.second.rate(); });
  ranked.resize(std::min<std::size_t>(ranked.size(), 10));
  std::string line = "suspects:";
  for (const auto& [feature, count] : ranked) {
    if (count.failed > 0) line += fmt::format(" {} {}/{};", feature, count.failed, count.total);
  }
  print_line(line);
}

void run(Trial& trial, std::int64_t index) {
  std::string label = fmt::format("seed={} index={} ", settings().seed, index);
  label += trial.failure ? describe(trial.c) : describe_planned(trial.c);
  INFO(label);
  try {
    if (!trial.failure && !settings().precompile) {
      trial.failure = find_failure(label, compile(trial.c), trial.c);
    }
  } catch (const Error& error) {
    trial.failure = error.what();
  }
  if (trial.failure) print_line(fmt::format("FAIL {}: {}", label, *trial.failure));
}

TEST_CASE("Random problems under random schedules are right", "[sweep]") {
  const Context& planner = context();
  const std::int64_t first = settings().first, count = settings().count;
  std::vector<Trial> trials(count);
  std::vector<AnyCase> cases(count);
  run_in_parallel(count, [&](std::int64_t i) {
    trials[i] = make_trial(planner, first + i);
    cases[i] = trials[i].c;
  });

  const auto errors = try_precompile(cases);
  for (std::int64_t i = 0; i < count; ++i) {
    if (!trials[i].failure) trials[i].failure = errors[i];
    run(trials[i], first + i);
  }

  const auto failed = std::ranges::count_if(trials, [](auto& t) { return t.failure.has_value(); });
  const auto refused = std::ranges::count_if(trials, &Trial::refused);
  print_line(
      fmt::format("sweep from {}: {} of {} failed; {} ran unconstrained; {} kernels compiled",
                  first, failed, count, refused, planner.counters().compiled));
  if (failed > 0) print_suspects(trials);
  CHECK(failed == 0);
  CHECK(refused <= 3 + count / 4);
  if (settings().precompile) skip("only precompiled");
}

}  // namespace
}  // namespace gemmsmith::test
