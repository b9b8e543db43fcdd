// The verdict on a result, gathered element by element.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "gemmsmith/problem.h"

namespace gemmsmith::harness {

/// Fills a result's buffer before a launch. It is a NaN of every wider output type, and none that a
/// kernel makes.
constexpr std::uint16_t kOutputPoison = 0xffa5;

/// The 8-bit types have no code to spare, and take a NaN or -128.
constexpr std::uint16_t output_poison(Type type) {
  if (type == e4m3 || type == e5m2) return 0xffff;
  return type == int8 || type == e4m3fnuz ? 0x8080 : kOutputPoison;
}

/// Whether all `bytes` still hold `pattern`.
bool is_poison(const std::byte* first, std::int64_t bytes, std::uint16_t pattern = kOutputPoison);

/// One element of a result. `bound` is the most that a right kernel may differ from `want`.
struct Element {
  std::int64_t product = 0, row = 0, column = 0;
  double got = 0, want = 0, bound = 0;
};

/// The values that one coordinate takes among the wrong elements.
struct Spread {
  std::int64_t min = INT64_MAX, max = -1;
  /// Bit i is set if one of them is i modulo 64.
  std::uint64_t residues = 0;
};

struct Report {
  /// Empty for the main result, and else what is reported on, such as its scales.
  std::string subject{};
  std::int64_t checked = 0, wrong = 0;
  /// Of the wrong elements: those never written, and the other NaNs.
  std::int64_t unwritten = 0, nans = 0;
  Spread products{}, rows{}, columns{};
  /// What those three coordinates are called. A result that lacks one leaves it empty.
  std::array<std::string_view, 3> axes{"product", "row", "column"};

  /// The element whose error is the largest share of its bound. A share above 1 is wrong.
  Element worst{};
  double worst_share = 0;
  /// |got - want| / |want| in the Frobenius norm, over the finite elements checked.
  double relative_error = 0;

  /// Elements written in a gap, an unused row or a guard band, and the first one's distance from
  /// the result's pointer.
  std::int64_t strays = 0, first_stray = 0;
  bool workspace_overrun = false;

  [[nodiscard]] bool ok() const { return wrong == 0 && strays == 0 && !workspace_overrun; }
  /// One line.
  [[nodiscard]] std::string summary() const;
};

class Tally {
 public:
  /// `stored` holds `e.got`.
  void add(const Element& e, Type type, const std::byte* stored);
  [[nodiscard]] Report report() const;

 private:
  Report report_;
  double error_squares_ = 0, value_squares_ = 0;
};

}  // namespace gemmsmith::harness
