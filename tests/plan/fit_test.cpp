#include "fit/fit.h"

#include <algorithm>

#include "support/catch.h"

namespace gemmsmith::test {
namespace {

std::vector<fit::Sweep> timings(bool held_out, const char* file = "h200.json") {
  std::vector<fit::Sweep> sweeps =
      fit::read_timings(std::filesystem::path(GEMMSMITH_TIMINGS) / file);
  std::erase_if(sweeps, [&](const fit::Sweep& sweep) { return sweep.held_out != held_out; });
  return sweeps;
}

TEST_CASE("The planner loses little on timings that it was not fitted to") {
  const fit::Score score = fit::score(timings(true), hopper::kFitted);
  CHECK(score.problems >= 48);
  CHECK(score.loss < 0.03);
  CHECK(score.worst_loss < 0.15);
  CHECK(score.untimed < score.problems / 5);
}

TEST_CASE("The planner loses little on packed weights that it was not fitted to") {
  const fit::Score score = fit::score(timings(true, "h200-packed.json"), hopper::kFitted);
  CHECK(score.problems >= 96);
  CHECK(score.loss < 0.04);
  CHECK(score.worst_loss < 0.4);
  CHECK(score.untimed < score.problems / 5);
}

TEST_CASE("The planner loses little on experts that it was not fitted to") {
  const fit::Score score = fit::score(timings(true, "h200-experts.json"), hopper::kFitted);
  CHECK(score.problems >= 20);
  CHECK(score.loss < 0.05);
  CHECK(score.worst_loss < 0.3);
  CHECK(score.untimed < score.problems / 4);
}

TEST_CASE("A fit mends wrong coefficients, but never by what is held out") {
  const fit::Coefficients wrong{.decode_rate = 1000, .least_step = 20, .peer = 600};
  const auto fitted = timings(false), held_out = timings(true);
  const fit::Coefficients mended = fit::improve(fitted, wrong, 1000);
  CHECK(fit::score(fitted, mended).loss < fit::score(fitted, wrong).loss / 1.5);
  CHECK(fit::improve(held_out, wrong, 100).peer == wrong.peer);
}

}  // namespace
}  // namespace gemmsmith::test
