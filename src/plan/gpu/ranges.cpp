#include "plan/gpu/ranges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

// The values of M that can pick a kernel. With a hint, that includes those below the range.
Range picking_range(const Matmul& p) {
  return {takes_hint(p) ? 1 : std::max<std::int64_t>(p.m.min, 1),
          std::max<std::int64_t>(p.m.max, 1)};
}

// A layer's kernels are chosen for the same M whatever its range, which only says which of them
// it needs. So a cache that was filled for one range serves every range within it. The other forms
// and a transposed A have M in their strides, which decide what is legal.
bool shares_plan_across_ranges(const Matmul& p) {
  return p.m.min != p.m.max && !p.a.layout.transposed && is_layer(p);
}

// Multiples of 8, thinned out to `per_octave`. Each of the first few rows may bring another expert.
std::int64_t sample_from(const Matmul& p, std::int64_t m, std::int64_t per_octave) {
  const auto octave = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)));
  const std::int64_t least_step = p.ragged == Ragged::m_runs && m <= 16 ? 2 : 8;
  return round_up(m, std::max(octave / per_octave, least_step));
}

// The last is the range's end.
std::vector<std::int64_t> sample(const Matmul& p, Range range, std::int64_t per_octave) {
  std::vector<std::int64_t> ms;
  for (std::int64_t m = range.min; m <= range.max; ++m) {
    m = std::min(sample_from(p, m, per_octave), range.max);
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

// A large loss counts for more than its size, since a server may stay at that M all day.
double cost_of_loss(double time, double best) {
  constexpr double kCountsDouble = 0.02;
  const double loss = std::log(time / best);
  return loss * (1 + loss / kCountsDouble);
}

struct Contender {
  std::size_t candidate;
  /// For each M sampled: what it loses to the fastest, weighted.
  std::vector<double> costs;
};

// The candidates that are nearly the fastest at some M.
std::vector<Contender> contenders(std::size_t candidates, const Timer& time_of,
                                  const std::vector<std::int64_t>& ms) {
  constexpr double kNearly = 1.04;
  std::vector<double> best(ms.size(), std::numeric_limits<double>::infinity());
  const auto has_a_chance = [&](std::size_t candidate) {
    bool near = false;
    for (std::size_t i = 0; i < ms.size();) {
      const double time = time_of(candidate, ms[i]);
      best[i] = std::min(best[i], time);
      near |= time <= kNearly * best[i];
      // It has no chance until the best takes as long. But more rows take less time where they put
      // more multiprocessors to work on B, so it looks again soon.
      const std::int64_t soon = ms[i] + ms[i] / 4;
      for (++i; i < ms.size() && ms[i] <= soon && kNearly * best[i] < time;) ++i;
    }
    return near;
  };
  // A few from all over the list make a bar that lets the rest leap.
  constexpr std::size_t kStride = 31;
  for (std::size_t i = 0; i < candidates; i += kStride) has_a_chance(i);
  // The first round sets the bar, which the second applies to all alike.
  std::vector<std::size_t> hopefuls;
  for (std::size_t i = 0; i < candidates; ++i) {
    if (has_a_chance(i)) hopefuls.push_back(i);
  }
  std::vector<Contender> field;
  for (const std::size_t candidate : hopefuls) {
    if (!has_a_chance(candidate)) continue;
    std::vector<double>& costs = field.emplace_back(Contender{candidate, {}}).costs;
    for (std::size_t i = 0; i < ms.size(); ++i) {
      costs.push_back(weight(ms, i) * cost_of_loss(time_of(candidate, ms[i]), best[i]));
    }
  }
  return field;
}

// Greedily adds the kernel that saves the most time over the range, until little is left to save.
std::vector<std::size_t> choose(const Matmul& p, std::size_t candidates, const Timer& time,
                                int most) {
  const std::vector<std::int64_t> ms = sample(p, picking_range(p), 64);
  const std::vector<Contender> field = contenders(candidates, time, ms);

  constexpr double kWorthAKernel = 0.001;
  const auto lesser = [](double x, double y) { return std::min(x, y); };
  std::vector<double> best(ms.size(), std::numeric_limits<double>::infinity());
  std::vector<std::size_t> chosen;
  for (double total = best[0]; std::ssize(chosen) < most;) {
    std::vector<double> totals;
    totals.reserve(field.size());
    for (const auto& [candidate, cost] : field) {
      totals.push_back(
          std::inner_product(cost.begin(), cost.end(), best.begin(), 0.0, std::plus(), lesser));
    }
    const auto pick = std::ranges::min_element(totals) - totals.begin();
    if (total - totals[pick] < kWorthAKernel) break;
    total = totals[pick];
    std::ranges::transform(best, field[pick].costs, best.begin(), lesser);
    chosen.push_back(field[pick].candidate);
  }
  return chosen;
}

// Kernels are numbered as they first serve, which drops any that later picks have displaced.
void extend(Division& division, std::int64_t last_m, std::size_t candidate) {
  auto& [picks, stretches] = division;
  const auto number = static_cast<int>(std::ranges::find(picks, candidate) - picks.begin());
  if (number == std::ssize(picks)) picks.push_back(candidate);
  if (!stretches.empty() && stretches.back().kernel == number) stretches.pop_back();
  stretches.push_back({last_m, number});
}

}  // namespace

// Past these rows, other kernels would gain little.
Matmul planned_problem(Matmul p) {
  constexpr std::int64_t kRows = 16384, kRowsOfAnExpert = 2048;
  if (shares_plan_across_ranges(p)) {
    p.m = up_to(std::clamp(kRowsOfAnExpert * p.batch.max, kRows, kMaxSize));
  }
  return p;
}

Division divide_range(const Matmul& problem, std::size_t candidates, const Timer& time, int most) {
  const std::vector<std::size_t> chosen = choose(planned_problem(problem), candidates, time, most);
  constexpr std::int64_t kPerOctave = 256;
  Range range = picking_range(problem);
  if (shares_plan_across_ranges(problem)) range.max = sample_from(problem, range.max, kPerOctave);
  Division division;
  const auto fastest_at = [&](std::int64_t m) {
    return std::ranges::min(chosen, {}, [&](std::size_t candidate) { return time(candidate, m); });
  };
  for (const std::int64_t m : sample(problem, range, kPerOctave)) {
    const std::size_t fastest = fastest_at(m);
    // A kernel may owe its lead to tiles that M fills exactly, and then has none just below.
    constexpr double kStep = 1.01;
    if (m > range.min && time(fastest, m - 1) > kStep * time(fastest, m)) {
      extend(division, m - 1, fastest_at(m - 1));
    }
    extend(division, m, fastest);
  }
  return division;
}

std::vector<Range> ranges_served(const Matmul& problem, const std::vector<Stretch>& stretches,
                                 int kernel) {
  std::vector<Range> served;
  std::int64_t first = std::min(picking_range(problem).min, problem.m.min);
  for (const Stretch& stretch : stretches) {
    if (stretch.kernel == kernel)
      served.emplace_back(first, std::min(stretch.last_m, problem.m.max));
    first = stretch.last_m + 1;
  }
  return served;
}

void check_tile_count(const Matmul& p, const Tiling& tiling, int cluster) {
  const std::int64_t blocks = tiling.most_tiles(p, p.m.max, p.batch.max) * cluster;
  if (blocks > kMaxBlocks) {
    fail(Status::unsupported,
         "The problem has {} tiles of {}x{}; one launch takes {}. Lower m or batch.", blocks,
         tiling.m, tiling.n, kMaxBlocks);
  }
}

}  // namespace gemmsmith::gpu
