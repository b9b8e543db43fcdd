#include "fit/fit.h"

#include <algorithm>
#include <random>

#include "core/validate.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

std::vector<fit::Sweep> timings(bool held_out, const char* file = "h200/mixed.json") {
  std::vector<fit::Sweep> sweeps =
      fit::read_timings(std::filesystem::path(GEMMSMITH_TIMINGS) / file);
  std::erase_if(sweeps, [&](const fit::Sweep& sweep) { return sweep.held_out != held_out; });
  return sweeps;
}

struct Limits {
  int least_problems;
  double loss, worst_loss;
  /// Fewer than one problem in this many has a choice that was not timed.
  int one_untimed_in;
};

void expect_little_loss(const char* file, const Limits& limits) {
  const fit::Score score = fit::score(timings(true, file), hopper::kFitted);
  CHECK(score.problems >= limits.least_problems);
  CHECK(score.loss < limits.loss);
  CHECK(score.worst_loss < limits.worst_loss);
  CHECK(score.untimed < score.problems / limits.one_untimed_in);
}

TEST_CASE("The planner loses little on dense layers that it was not fitted to") {
  expect_little_loss(
      "h200/dense.json",
      {.least_problems = 180, .loss = 0.02, .worst_loss = 0.15, .one_untimed_in = 10});
  expect_little_loss(
      "h100/dense.json",
      {.least_problems = 250, .loss = 0.02, .worst_loss = 0.3, .one_untimed_in = 10});
}

TEST_CASE("The planner loses little on mixed products that it was not fitted to") {
  expect_little_loss("h200/mixed.json",
                     {.least_problems = 48, .loss = 0.03, .worst_loss = 0.15, .one_untimed_in = 5});
  expect_little_loss("h100/mixed.json",
                     {.least_problems = 48, .loss = 0.03, .worst_loss = 0.2, .one_untimed_in = 5});
}

TEST_CASE("The planner loses little on packed weights that it was not fitted to") {
  expect_little_loss("h200/packed.json",
                     {.least_problems = 96, .loss = 0.04, .worst_loss = 0.4, .one_untimed_in = 5});
}

TEST_CASE("The planner loses little on experts that it was not fitted to") {
  expect_little_loss("h200/experts.json",
                     {.least_problems = 20, .loss = 0.05, .worst_loss = 0.3, .one_untimed_in = 10});
}

TEST_CASE("A fit mends wrong coefficients, but never by what is held out") {
  const fit::Coefficients wrong{.decode_rate = 1000, .least_step = 20, .quad = 600};
  const auto fitted = timings(false), held_out = timings(true);
  const fit::Coefficients mended = fit::improve(fitted, wrong, 20);
  CHECK(fit::score(fitted, mended).loss < fit::score(fitted, wrong).loss / 1.5);
  CHECK(fit::improve(held_out, wrong, 5).quad == wrong.quad);
}

// Dense layers, whose times are the estimates for a chip with the coefficients `real`.
std::vector<fit::Sweep> imagined(const fit::Coefficients& real) {
  constexpr std::size_t kTimed = 30;
  std::mt19937 random(5);
  const auto size = [&](int unit, int most) {
    return unit * (1 + static_cast<int>(random() % most));
  };
  std::vector<fit::Sweep> sweeps;
  for (int i = 0; i < 40; ++i) {
    fit::Sweep s{"",
                 i % 2 == 0,
                 lower({.m = size(1, 8 << i % 9), .n = size(256, 64), .k = size(256, 32)}),
                 {},
                 hopper::fitted_card()};
    const auto time = [&](const hopper::KernelSpec& spec, const fit::Coefficients& c) {
      return hopper::CostModel(s.problem, {}, spec, s.card.sms, c).at(s.problem.m.max).microseconds;
    };
    for (const auto& spec : hopper::list_candidates(s.problem, {}))
      s.timed.push_back({spec, time(spec, hopper::kFitted)});
    std::ranges::stable_sort(s.timed, {}, &fit::Timed::microseconds);
    s.timed.resize(std::min(s.timed.size(), kTimed));
    for (fit::Timed& x : s.timed) x.microseconds = time(x.spec, real);
    sweeps.push_back(std::move(s));
  }
  return sweeps;
}

TEST_CASE("A fit finds the plans of another chip, and leaves other kinds' coefficients alone") {
  const auto sweeps = imagined({.column = 5, .last_if_persistent = 2000, .bandwidth = 4000});
  const fit::Coefficients fitted = fit::improve(sweeps, hopper::kFitted, 10);
  CHECK(fit::score(sweeps, fitted).loss < fit::score(sweeps, hopper::kFitted).loss / 3);
  for (const fit::Coefficient& each : fit::coefficients_of(timings(false))) {
    CHECK(each.kind == hopper::Kind::mixed);
    CHECK(fitted.*each.value == hopper::kFitted.*each.value);
  }
}

TEST_CASE("A term is idle if the planner chooses as well without it") {
  const fit::Coefficients real{.head_of_block = 1e-9, .last_if_persistent = 2000};
  // A term may help only one part of the timings.
  const bool held_out = GENERATE(false, true);
  auto sweeps = imagined(real);
  for (fit::Sweep& sweep : sweeps) {
    if (sweep.held_out == held_out) sweep.timed.resize(1);
  }
  const auto idle = fit::idle_terms(sweeps, real);
  CHECK(std::ranges::count(idle, "head_of_block", &fit::Coefficient::name) == 1);
  CHECK(std::ranges::count(idle, "last_if_persistent", &fit::Coefficient::name) == 0);
}

TEST_CASE("The fitter changes the values in a file of coefficients, and nothing else") {
  const ScratchDirectory folder;
  const auto file = folder.path() / "coefficients.def";
  const auto first = std::span(hopper::kCoefficients).first(1);
  CHECK_ERROR(fit::rewrite(file, first, {}), Status::invalid_argument, "Cannot read");
  write_text(file, "/// A line.\nCOEFFICIENT(dense, line_by_threads, 0.111, ns)\n");
  const std::string wanted = "/// A line.\nCOEFFICIENT(dense, line_by_threads, 2.5, ns)\n";
  fit::rewrite(file, first, {.line_by_threads = 2.5});
  CHECK(read_text(file) == wanted);
  CHECK_ERROR(fit::rewrite(file, hopper::kCoefficients, {}), Status::invalid_argument,
              "no coefficient line_by_words");
  CHECK(read_text(file) == wanted);
}

}  // namespace
}  // namespace gemmsmith::test
