// The file of measured winners, which docs/deployment.md specifies.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/context.h"

namespace gemmsmith {

/// The winners of one problem on one model of device.
struct Tuned {
  std::string device{}, target{};
  int sms = 0;
  /// Validated. Its m only tells what was tuned last.
  Problem problem{};
  Options options{};
  /// In order of M, and disjoint.
  std::vector<Winner> winners{};

  [[nodiscard]] bool is_of(std::string_view model) const;
  /// In any range of M. `other` is validated.
  [[nodiscard]] bool is_for(Problem other) const;
};

std::vector<Tuned> read_tuning(const std::filesystem::path& file);

/// Replaces what the file held for this device and problem, within the problem's m.
void add_tuning(const std::filesystem::path& file, Tuned tuned);

/// The parts of `range` that lie in none of `holes`, in order.
std::vector<Range> without(Range range, std::vector<Range> holes);

}  // namespace gemmsmith
