#include "harness/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/math.h"
#include "harness/image.h"
#include "harness/parallel.h"
#include "harness/random.h"
#include "harness/reference.h"

namespace gemmsmith::harness {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One row from each of `count` equal runs, at a random place so as not to keep step with tiles.
std::vector<Row> sample(const std::vector<Row>& rows, std::int64_t count) {
  if (count >= std::ssize(rows)) return rows;
  Random random{rows.size()};
  std::vector<Row> chosen(count);
  for (std::int64_t i = 0; i < count; ++i) {
    chosen[i] =
        rows[random.between(std::ssize(rows) * i / count, std::ssize(rows) * (i + 1) / count - 1)];
  }
  chosen.front() = rows.front();
  chosen.back() = rows.back();
  return chosen;
}

std::vector<Patch> cut(std::span<const Row> rows, const Placement& d) {
  constexpr std::size_t kRows = 32;
  constexpr std::int64_t kColumns = 64;
  std::vector<Patch> patches;
  while (!rows.empty()) {
    std::size_t count = 1;
    while (count < std::min(kRows, rows.size()) && rows[count].product == rows[0].product) ++count;
    const std::int64_t n = d.of(rows[0].product).columns;
    for (std::int64_t first = 0; first < n; first += kColumns) {
      patches.push_back({rows.first(count), first, std::min(kColumns, n - first)});
    }
    rows = rows.subspan(count);
  }
  return patches;
}

double share_of_bound(const Element& e, Type type) {
  if (e.got == e.want) return 0;
  if (!std::isfinite(e.want)) return std::isnan(e.got) ? 0 : kInfinity;
  if (std::isinf(e.got)) {
    const double toward = e.got > 0 ? e.want : -e.want;
    return toward + e.bound > largest(type) ? 0 : kInfinity;
  }
  return std::isnan(e.got) ? kInfinity : std::abs(e.got - e.want) / e.bound;
}

bool is_poison(const std::byte* element, std::int64_t bytes) {
  std::uint16_t differences = 0;
  for (std::int64_t i = 0; i < bytes; i += 2) {
    std::uint16_t word = 0;
    std::memcpy(&word, element + i, sizeof word);
    differences |= word ^ kOutputPoison;
  }
  return differences == 0;
}

void widen(Spread& spread, std::int64_t value) {
  spread.min = std::min(spread.min, value);
  spread.max = std::max(spread.max, value);
  spread.residues |= std::uint64_t{1} << (value % 64);
}

class Tally {
 public:
  void add(const Element& e, Type type, const std::byte* stored) {
    const double share = share_of_bound(e, type);
    if (report_.checked++ == 0 || share > report_.worst_share) {
      report_.worst = e;
      report_.worst_share = share;
    }
    if (std::isfinite(e.got - e.want)) {
      error_squares_ += (e.got - e.want) * (e.got - e.want);
      value_squares_ += e.want * e.want;
    }
    if (share <= 1) return;
    ++report_.wrong;
    if (is_poison(stored, size_of(type))) {
      ++report_.unwritten;
    } else if (std::isnan(e.got)) {
      ++report_.nans;
    }
    widen(report_.products, e.product);
    widen(report_.rows, e.row);
    widen(report_.columns, e.column);
  }

  [[nodiscard]] Report report() const {
    Report report = report_;
    report.relative_error = error_squares_ > 0 ? std::sqrt(error_squares_ / value_squares_) : 0;
    return report;
  }

 private:
  Report report_;
  double error_squares_ = 0, value_squares_ = 0;
};

// References are computed in parallel, a round at a time, and tallied in order.
Report compare(const Workload& workload, const Bytes& result, std::span<const Patch> patches) {
  constexpr std::size_t kRound = 2048;
  const Placement& d = workload.placement(Role::d);
  const std::int64_t size = size_of(d.type);
  Tally tally;
  while (!patches.empty()) {
    std::vector<std::vector<Expected>> round(std::min(kRound, patches.size()));
    parallel_for(std::ssize(round),
                 [&](std::int64_t i) { round[i] = reference(workload, patches[i]); });
    for (std::size_t i = 0; i < round.size(); ++i) {
      const Patch& patch = patches[i];
      const Matrix& matrix = d.of(patch.rows.front().product);
      auto expected = round[i].begin();
      for (const Row& row : patch.rows) {
        for (std::int64_t j = 0; j < patch.columns; ++j, ++expected) {
          const std::int64_t column = patch.first_column + j;
          const std::byte* stored = &result[matrix.at(row.d, column) * size];
          const double got = decode(d.type, stored);
          tally.add({row.product, row.d, column, got, expected->value, expected->bound}, d.type,
                    stored);
        }
      }
    }
    patches = patches.subspan(round.size());
  }
  return tally.report();
}

// With the rows that a launch writes poisoned again, all of the buffer should be poison.
void find_strays(Report& report, Bytes& result, const Placement& d, const std::vector<Row>& rows) {
  constexpr std::int64_t kChunk = 1 << 20;
  const std::int64_t size = size_of(d.type), chunks = ceil_div(d.size, kChunk);
  parallel_for(
      std::ssize(rows),
      [&](std::int64_t i) {
        poison_row(result, d, d.of(rows[i].product), rows[i].d, kOutputPoison);
      },
      std::ssize(rows) / std::max<std::int64_t>(chunks, 1));

  std::vector<char> dirty(chunks);
  const auto end_of = [&](std::int64_t chunk) { return std::min((chunk + 1) * kChunk, d.size); };
  parallel_for(chunks, [&](std::int64_t chunk) {
    const std::int64_t first = chunk * kChunk;
    dirty[chunk] = is_poison(&result[first * size], (end_of(chunk) - first) * size) ? 0 : 1;
  });
  for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
    for (std::int64_t i = chunk * kChunk; dirty[chunk] != 0 && i < end_of(chunk); ++i) {
      if (is_poison(&result[i * size], size)) continue;
      if (report.strays++ == 0) report.first_stray = i - d.origin;
    }
  }
}

std::string describe(std::string_view axis, const Spread& spread) {
  if (spread.min == spread.max) return fmt::format("{} {}", axis, spread.min);
  Spread solid;
  for (std::int64_t i = spread.min; i <= std::min(spread.max, spread.min + 63); ++i)
    widen(solid, i);
  const std::string range = fmt::format("{}s {}..{}", axis, spread.min, spread.max);
  if (spread.residues == solid.residues) return range;
  return fmt::format("{} (mod 64: mask {:016x})", range, spread.residues);
}

}  // namespace

std::string Report::summary() const {
  std::string text = wrong == 0
                         ? fmt::format("{} elements right", checked)
                         : fmt::format("{} of {} wrong ({} unwritten, {} NaN) in {}, {}, {}", wrong,
                                       checked, unwritten, nans, describe("product", products),
                                       describe("row", rows), describe("column", columns));
  if (checked > 0) {
    text += fmt::format(
        "; worst [{}, {}, {}] got {:.7g} want {:.7g} bound {:.2g}; relative error {:.2g}",
        worst.product, worst.row, worst.column, worst.got, worst.want, worst.bound, relative_error);
  }
  if (strays > 0) text += fmt::format("; {} stray writes, from element {}", strays, first_stray);
  if (workspace_overrun) text += "; wrote outside the workspace";
  return text;
}

Report check(const Workload& workload, double max_multiply_adds) {
  // Rounding, comparing and tallying an element costs about as much as this many multiply-adds.
  constexpr double kElementCost = 64;
  const Placement& d = workload.placement(Role::d);
  const std::vector<Row> rows = workload.rows();
  const auto count = static_cast<double>(rows.size());
  const double cost =
      workload.multiply_adds() + kElementCost * count * static_cast<double>(workload.problem().n);
  const double affordable = cost > max_multiply_adds ? count * max_multiply_adds / cost : count;
  const std::vector<Row> chosen = sample(rows, std::llround(std::max(affordable, 2.0)));

  Bytes result = workload.download(Role::d);
  Report report = compare(workload, result, cut(chosen, d));
  find_strays(report, result, d, rows);
  report.workspace_overrun = !workload.workspaces_intact();
  return report;
}

}  // namespace gemmsmith::harness
