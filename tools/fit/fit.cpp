#include "fit/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "plan/hopper/cost.h"
#include "util/atomic_file.h"
#include "util/fail.h"
#include "util/file.h"

namespace gemmsmith::fit {
namespace {

double estimate(const Sweep& sweep, const hopper::KernelSpec& spec, const Coefficients& c) {
  return hopper::CostModel(sweep.problem, sweep.options, spec, sweep.sms, c)
      .at(sweep.problem.m.max)
      .microseconds;
}

// Of a timed schedule, the logarithms of its estimate, its time, and that over the fastest's.
struct Point {
  double estimate, time, loss;
};

std::vector<Point> points_of(const Sweep& sweep, const Coefficients& c) {
  const double fastest = std::ranges::min(sweep.timed, {}, &Timed::microseconds).microseconds;
  std::vector<Point> points;
  points.reserve(sweep.timed.size());
  for (const auto& [spec, time] : sweep.timed)
    points.push_back(
        {std::log(estimate(sweep, spec, c)), std::log(time), std::log(time / fastest)});
  return points;
}

double mean(std::span<const Point> points, auto weight, auto value) {
  double total = 0, weights = 0;
  for (const Point& point : points) {
    total += weight(point) * value(point);
    weights += weight(point);
  }
  return total / weights;
}

// What the fit lowers: the error within a problem, the loss from choosing by the estimates, and,
// only to keep them near to real times, the error that all of a problem's have in common.
double misfit(const Sweep& sweep, const Coefficients& c) {
  constexpr double kWeightOfLoss = 0.3, kWeightOfBias = 0.3;
  const std::vector<Point> points = points_of(sweep, c);

  // Slow schedules need only be known for slow.
  constexpr double kSlow = 0.15;
  const auto speed = [](const Point& x) { return std::exp(-x.loss / kSlow); };
  const double bias = mean(points, speed, [](const Point& x) { return x.estimate - x.time; });
  const double scatter =
      mean(points, speed, [&](const Point& x) { return std::pow(x.estimate - x.time - bias, 2); });

  // Leaving the choice among close estimates to chance makes the loss smooth.
  constexpr double kClose = 0.01;
  const double least = std::ranges::min(points, {}, &Point::estimate).estimate;
  const auto chance = [&](const Point& x) { return std::exp((least - x.estimate) / kClose); };
  const double loss = mean(points, chance, [](const Point& x) { return x.loss; });
  return scatter + kWeightOfLoss * loss + kWeightOfBias * bias * bias;
}

double misfit(std::span<const Sweep> sweeps, const Coefficients& c) {
  double total = 0;
  for (const Sweep& sweep : sweeps) total += sweep.held_out ? 0 : misfit(sweep, c);
  return total;
}

}  // namespace

Score score(std::span<const Sweep> sweeps, const Coefficients& coefficients) {
  Score score;
  for (const Sweep& sweep : sweeps) {
    const Point choice = std::ranges::min(points_of(sweep, coefficients), {}, &Point::estimate);
    score.loss += choice.loss;
    score.worst_loss = std::max(score.worst_loss, std::expm1(choice.loss));
    ++score.problems;
    score.untimed += std::ranges::any_of(sweep.untimed, [&](const hopper::KernelSpec& spec) {
      return std::log(estimate(sweep, spec, coefficients)) < choice.estimate;
    });
  }
  score.loss = std::expm1(score.loss / score.problems);
  return score;
}

std::vector<Coefficient> coefficients_of(std::span<const Sweep> sweeps) {
  const double as_built = misfit(sweeps, Coefficients{});
  std::vector<Coefficient> found;
  for (const Coefficient& each : kCoefficients) {
    if (std::ranges::count(sweeps, each.kind, &Sweep::kind) == 0) continue;
    Coefficients doubled;
    doubled.*each.value *= 2;
    if (misfit(sweeps, doubled) != as_built) found.push_back(each);
  }
  return found;
}

// A random search, in ever smaller steps. It needs no derivatives, which the model lacks.
Coefficients improve(std::span<const Sweep> sweeps, Coefficients start, int trials) {
  constexpr double kFirstStep = 0.3, kLastStep = 0.01, kShareMoved = 0.25;
  std::mt19937 random(1);
  std::bernoulli_distribution moves(kShareMoved);
  std::normal_distribution<double> normal;
  const std::vector<Coefficient> coefficients = coefficients_of(sweeps);
  Coefficients best = start;
  double least = misfit(sweeps, best);
  for (int i = 0; i < trials; ++i) {
    const double step = kFirstStep * std::pow(kLastStep / kFirstStep, 1.0 * i / trials);
    Coefficients trial = best;
    for (const Coefficient& each : coefficients) {
      if (moves(random)) trial.*each.value *= std::exp(step * normal(random));
    }
    if (const double value = misfit(sweeps, trial); value < least) {
      best = trial;
      least = value;
    }
  }
  return best;
}

std::vector<Coefficient> idle_terms(std::span<const Sweep> sweeps,
                                    const Coefficients& coefficients) {
  std::vector<Sweep> held_out;
  std::ranges::copy_if(sweeps, std::back_inserter(held_out), &Sweep::held_out);
  const double loss = score(held_out, coefficients).loss;
  std::vector<Coefficient> idle;
  for (const Coefficient& each : coefficients_of(sweeps)) {
    if (each.unit != Unit::ns && each.unit != Unit::share) continue;
    Coefficients without = coefficients;
    without.*each.value = 0;
    if (score(held_out, without).loss <= loss) idle.push_back(each);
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
