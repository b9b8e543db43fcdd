#include "fit/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "fit/least_squares.h"
#include "plan/hopper/cost.h"
#include "util/atomic_file.h"
#include "util/fail.h"
#include "util/file.h"

namespace gemmsmith::fit {
namespace {

using hopper::Unit;

// `c` are those on the sweep's card.
double estimate(const Sweep& sweep, const hopper::KernelSpec& spec, const Coefficients& c) {
  return hopper::CostModel(sweep.problem, sweep.options, spec, sweep.card.sms, c)
      .at(sweep.problem.m.max)
      .microseconds;
}

// Of a timed schedule, the logarithms of its estimate, its time, and that over the fastest's.
struct Point {
  double estimate, time, loss;
};

std::vector<Point> points_of(const Sweep& sweep, const Coefficients& fitted) {
  const Coefficients c = on_card(sweep.card, fitted);
  const double fastest = std::ranges::min(sweep.timed, {}, &Timed::microseconds).microseconds;
  std::vector<Point> points;
  points.reserve(sweep.timed.size());
  for (const auto& [spec, time] : sweep.timed)
    points.push_back(
        {std::log(estimate(sweep, spec, c)), std::log(time), std::log(time / fastest)});
  return points;
}

Point choice_of(const Sweep& sweep, const Coefficients& fitted) {
  return std::ranges::min(points_of(sweep, fitted), {}, &Point::estimate);
}

double mean(std::span<const Point> points, auto weight, auto value) {
  double total = 0, weights = 0;
  for (const Point& point : points) {
    total += weight(point) * value(point);
    weights += weight(point);
  }
  return total / weights;
}

// What the fit lowers, as terms to square: the errors within a problem, the loss from choosing by
// the estimates, and, only to keep them near to real times, the error that they have in common.
void add_misfits(const Sweep& sweep, const Coefficients& c, std::vector<double>& terms) {
  constexpr double kWeightOfLoss = 0.2, kWeightOfBias = 0.03;
  const std::vector<Point> points = points_of(sweep, c);

  // Slow schedules need only be known for slow.
  constexpr double kSlow = 0.15;
  const double least = std::ranges::min(points, {}, &Point::estimate).estimate;
  const auto speed = [&](const Point& x) {
    return std::exp(-std::min(x.loss, x.estimate - least) / kSlow);
  };
  const double bias = mean(points, speed, [](const Point& x) { return x.estimate - x.time; });
  const double speeds =
      std::transform_reduce(points.begin(), points.end(), 0.0, std::plus(), speed);
  for (const Point& x : points)
    terms.push_back(std::sqrt(speed(x) / speeds) * (x.estimate - x.time - bias));
  terms.push_back(std::sqrt(kWeightOfBias) * bias);

  // Leaving the choice among close estimates to chance makes the loss smooth.
  constexpr double kClose = 0.01;
  const auto chance = [&](const Point& x) { return std::exp((least - x.estimate) / kClose); };
  const double loss = mean(points, chance, [](const Point& x) { return x.loss; });
  terms.push_back(std::sqrt(kWeightOfLoss * (loss + kClose)));
}

std::vector<double> misfits(std::span<const Sweep> sweeps, const Coefficients& c) {
  std::vector<double> terms;
  for (const Sweep& sweep : sweeps) {
    if (!sweep.held_out) add_misfits(sweep, c, terms);
  }
  return terms;
}

}  // namespace

Score score(std::span<const Sweep> sweeps, const Coefficients& coefficients) {
  Score score;
  for (const Sweep& sweep : sweeps) {
    const Point choice = choice_of(sweep, coefficients);
    score.loss += choice.loss;
    score.worst_loss = std::max(score.worst_loss, std::expm1(choice.loss));
    ++score.problems;
    const Coefficients c = on_card(sweep.card, coefficients);
    score.untimed += std::ranges::any_of(sweep.untimed, [&](const hopper::KernelSpec& spec) {
      return std::log(estimate(sweep, spec, c)) < choice.estimate;
    });
  }
  score.loss = std::expm1(score.loss / score.problems);
  return score;
}

std::vector<Coefficient> coefficients_of(std::span<const Sweep> sweeps) {
  const std::vector<double> as_built = misfits(sweeps, Coefficients{});
  std::vector<Coefficient> found;
  for (const Coefficient& each : hopper::kCoefficients) {
    if (std::ranges::count(sweeps, each.kind, &Sweep::kind) == 0) continue;
    Coefficients doubled;
    doubled.*each.value *= 2;
    if (misfits(sweeps, doubled) != as_built) found.push_back(each);
  }
  return found;
}

Coefficients improve(std::span<const Sweep> sweeps, const Coefficients& start, int steps) {
  // A coefficient that the timings say little about stays near to where it is.
  constexpr double kWeightOfMoving = 0.03;
  const std::vector<Coefficient> fitted = coefficients_of(sweeps);
  const auto moved = [&](std::span<const double> logarithms) {
    Coefficients c = start;
    for (std::size_t i = 0; i < fitted.size(); ++i) c.*fitted[i].value *= std::exp(logarithms[i]);
    return c;
  };
  const auto terms = [&](std::span<const double> logarithms) {
    std::vector<double> all = misfits(sweeps, moved(logarithms));
    for (const double x : logarithms) all.push_back(kWeightOfMoving * x);
    return all;
  };
  return moved(least_squares(terms, fitted.size(), steps));
}

std::vector<Coefficient> idle_terms(std::span<const Sweep> sweeps,
                                    const Coefficients& coefficients) {
  // Summed over the sweeps that are fitted, and over those that are held out.
  const auto losses = [&](const Coefficients& c) {
    std::array<double, 2> sums{};
    for (const Sweep& sweep : sweeps) sums[sweep.held_out ? 1 : 0] += choice_of(sweep, c).loss;
    return sums;
  };
  const auto with = losses(coefficients);
  std::vector<Coefficient> idle;
  for (const Coefficient& each : coefficients_of(sweeps)) {
    if (each.unit != Unit::ns && each.unit != Unit::share) continue;
    Coefficients without = coefficients;
    without.*each.value = 0;
    if (std::ranges::equal(losses(without), with, std::less_equal())) idle.push_back(each);
  }
  return idle;
}

void rewrite(const std::filesystem::path& file, std::span<const Coefficient> changed,
             const Coefficients& values) {
  auto [text, error] = InputFile(file).read(1 << 20);
  if (error) reject("Cannot read {}: {}.", file.string(), error.message());
  for (const Coefficient& each : changed) {
    const std::string name = fmt::format(", {}, ", each.name);
    const std::size_t found = text.find(name);
    if (found == std::string::npos) {
      reject("{} has no coefficient {}. Give src/plan/hopper/coefficients.def.", file.string(),
             each.name);
    }
    const std::size_t start = found + name.size();
    text.replace(start, text.find(',', start) - start, fmt::format("{:.4g}", values.*each.value));
  }
  AtomicFile out(file);
  out.write(std::as_bytes(std::span(text)));
  out.commit();
}

}  // namespace gemmsmith::fit
