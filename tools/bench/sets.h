// Copies of some operands, which timed launches take in turn so that caches do not help.
#pragma once

#include <algorithm>
#include <cstddef>

#include "harness/report.h"

namespace gemmsmith::bench {

/// Set 0 is a workload's own, so it is the one that can be checked.
class Sets {
 public:
  virtual ~Sets() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Returns set 0's result to its state before any launch.
  virtual void reset() = 0;
  /// Takes a fraction of a second, so it may sample.
  [[nodiscard]] virtual harness::Report check() const = 0;
  /// Whether a result with this report is worth timing.
  [[nodiscard]] virtual bool accepts(const harness::Report& report, bool from_peer) const = 0;

 protected:
  /// Enough to hold 200 MB, four times an H100's L2 cache, but at most 64.
  static std::size_t count_for(double set_bytes) {
    return static_cast<std::size_t>(std::min(64.0, 200e6 / std::max(set_bytes, 1.0) + 2));
  }
};

}  // namespace gemmsmith::bench
