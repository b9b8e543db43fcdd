#include "harness/check.h"

#include <algorithm>
#include <cmath>

#include "core/math.h"
#include "harness/image.h"
#include "harness/parallel.h"
#include "harness/random.h"
#include "harness/reference.h"

namespace gemmsmith::harness {
namespace {

std::vector<Row> sample(const std::vector<Row>& rows, std::int64_t count) {
  std::vector<Row> chosen;
  for (const std::int64_t i : even_sample(std::ssize(rows), count)) chosen.push_back(rows[i]);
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

}  // namespace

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
