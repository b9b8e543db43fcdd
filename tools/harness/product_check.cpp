// Comparing a product's result with the reference, element by element.
#include <algorithm>
#include <cmath>
#include <optional>

#include "harness/kinds.h"
#include "harness/product_reference.h"
#include "util/parallel.h"

namespace gemmsmith::harness {
namespace {

std::vector<Row> sample(const std::vector<Row>& rows, std::int64_t count) {
  std::vector<Row> chosen;
  for (const std::int64_t i : even_sample(std::ssize(rows), count)) chosen.push_back(rows[i]);
  return chosen;
}

std::vector<Patch> cut(std::span<const Row> rows, const Placement& d) {
  constexpr std::size_t kRows = 32;
  // A row of a patch lies under one scale of D.
  constexpr std::int64_t kColumns = kScaleBlock;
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

// D or its scales, as the device holds them.
class Result {
 public:
  Result(const Workload& workload, Slot role)
      : placement_(workload.placement(role)), image_(workload.download(role)) {}

  [[nodiscard]] double at(std::int64_t product, std::int64_t row, std::int64_t column) const {
    return decode(placement_.type, address(product, row, column));
  }

  void expect(const Row& row, std::int64_t column, Estimate want) {
    tally_.add({row.product, row.d, column, at(row.product, row.d, column), want.value, want.error},
               placement_.type, address(row.product, row.d, column));
  }

  // With the rows that a launch writes poisoned again, all of the buffer should be poison.
  Report finish(const std::vector<Row>& rows) {
    constexpr std::int64_t kGrain = 1 << 20;
    run_in_parallel(
        std::ssize(rows),
        [&](std::int64_t i) {
          poison_row(image_, placement_, placement_.of(rows[i].product), rows[i].d,
                     output_poison(placement_.type));
        },
        std::ssize(rows) / (placement_.size / kGrain + 1));
    Report report = tally_.report();
    count_strays(report, image_, placement_);
    return report;
  }

 private:
  [[nodiscard]] const std::byte* address(std::int64_t product, std::int64_t row,
                                         std::int64_t column) const {
    return &image_[placement_.of(product).at(row, column) * size_of(placement_.type)];
  }

  const Placement& placement_;
  Bytes image_;
  Tally tally_;
};

// D is held to the scale that the kernel wrote, and that scale to the reference.
void compare(const Problem& p, const Patch& patch, std::span<const Estimate> expected, Result& d,
             std::optional<Result>& scales) {
  const std::int64_t block = patch.first_column / kScaleBlock;
  for (const Row& row : patch.rows) {
    const auto results = expected.first(patch.columns);
    double scale = 1;
    if (scales && is_output(p, Role::scale_d)) {
      scales->expect(row, block, scale_for(p.d.value(), results));
      scale = scales->at(row.product, row.d, block);
    } else if (scales) {
      scale = scales->at(row.product, 0, 0);
    }
    for (std::int64_t column = patch.first_column; const Estimate& result : results) {
      d.expect(row, column++, stored_as(p.d.value(), result, scale));
    }
    expected = expected.subspan(patch.columns);
  }
}

// References are computed in parallel, a round at a time, and tallied in order.
void compare(const Workload& workload, std::span<const Patch> patches, Result& d,
             std::optional<Result>& scales) {
  constexpr std::size_t kRound = 1024;
  while (!patches.empty()) {
    std::vector<std::vector<Estimate>> round(std::min(kRound, patches.size()));
    run_in_parallel(std::ssize(round),
                    [&](std::int64_t i) { round[i] = reference(workload, patches[i]); });
    for (std::size_t i = 0; i < round.size(); ++i) {
      compare(workload.problem(), patches[i], round[i], d, scales);
    }
    patches = patches.subspan(round.size());
  }
}

}  // namespace

Report check(const Problem& p, const Workload& workload, Slot /*result*/, double budget) {
  // Rounding, comparing and tallying an element costs about as much as this many multiply-adds.
  constexpr double kElementCost = 64;
  const std::vector<Row> rows = rows_of(workload);
  const auto count = static_cast<double>(rows.size());
  const double cost =
      multiply_adds(workload, rows) + kElementCost * count * static_cast<double>(p.n);
  const double affordable = cost > budget ? count * budget / cost : count;
  const std::vector<Row> chosen = sample(rows, std::llround(std::max(affordable, 2.0)));

  Result d(workload, Role::d);
  std::optional<Result> scales;
  if (uses(p, Role::scale_d)) scales.emplace(workload, Role::scale_d);
  compare(workload, cut(chosen, workload.placement(Role::d)), d, scales);
  if (scales && is_output(p, Role::scale_d)) {
    Report report = scales->finish(rows);
    report.subject = "scale_d";
    if (!report.ok()) return report;
  }
  return d.finish(rows);
}

}  // namespace gemmsmith::harness
