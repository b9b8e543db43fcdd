#include "harness/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "harness/elements.h"

namespace gemmsmith::harness {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double share_of_bound(const Element& e, Type type) {
  if (e.got == e.want || std::isinf(e.bound)) return 0;
  if (!std::isfinite(e.want)) return std::isnan(e.got) ? 0 : kInfinity;
  if (std::isinf(e.got)) {
    const double toward = e.got > 0 ? e.want : -e.want;
    return toward + e.bound > largest(type) ? 0 : kInfinity;
  }
  return std::isnan(e.got) ? kInfinity : std::abs(e.got - e.want) / e.bound;
}

void widen(Spread& spread, std::int64_t value) {
  spread.min = std::min(spread.min, value);
  spread.max = std::max(spread.max, value);
  spread.residues |= std::uint64_t{1} << (value % 64);
}

std::string describe(std::string_view axis, const Spread& spread) {
  if (spread.min == spread.max) return fmt::format("{} {}", axis, spread.min);
  Spread solid;
  for (std::int64_t i = spread.min; i <= std::min(spread.max, spread.min + 63); ++i)
    widen(solid, i);
  std::string range = fmt::format("{}s {}..{}", axis, spread.min, spread.max);
  if (spread.residues == solid.residues) return range;
  return fmt::format("{} (mod 64: mask {:016x})", range, spread.residues);
}

}  // namespace

bool is_poison(const std::byte* first, std::int64_t bytes, std::uint16_t pattern) {
  if (bytes % 2 != 0 && first[bytes - 1] != static_cast<std::byte>(pattern)) return false;
  std::uint16_t differences = 0;
  for (std::int64_t i = 0; i + 1 < bytes; i += 2) {
    std::uint16_t word = 0;
    std::memcpy(&word, first + i, sizeof word);
    differences |= word ^ pattern;
  }
  return differences == 0;
}

std::string Report::summary() const {
  std::string text = fmt::format("{} elements right", checked);
  if (wrong > 0) {
    text = fmt::format("{} of {} wrong ({} unwritten, {} NaN)", wrong, checked, unwritten, nans);
    const std::array spreads{products, rows, columns};
    for (std::size_t i = 0; i < axes.size() && !axes[i].empty(); ++i) {
      text += (i == 0 ? " in " : ", ") + describe(axes[i], spreads[i]);
    }
  }
  if (checked > 0) {
    text += fmt::format(
        "; worst [{}, {}, {}] got {:.7g} want {:.7g} bound {:.2g}; relative error {:.2g}",
        worst.product, worst.row, worst.column, worst.got, worst.want, worst.bound, relative_error);
  }
  if (strays > 0) text += fmt::format("; {} stray writes, from element {}", strays, first_stray);
  if (workspace_overrun) text += "; wrote outside the workspace";
  return subject.empty() ? text : fmt::format("{}: {}", subject, text);
}

void Tally::add(const Element& e, Type type, const std::byte* stored) {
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
  if (is_poison(stored, size_of(type), output_poison(type))) {
    ++report_.unwritten;
  } else if (std::isnan(e.got)) {
    ++report_.nans;
  }
  widen(report_.products, e.product);
  widen(report_.rows, e.row);
  widen(report_.columns, e.column);
}

Report Tally::report() const {
  Report report = report_;
  report.relative_error = error_squares_ > 0 ? std::sqrt(error_squares_ / value_squares_) : 0;
  return report;
}

}  // namespace gemmsmith::harness
