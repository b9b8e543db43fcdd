// A rough model of time, which ranks kernels and says how many threads a launch can use.
#pragma once

#include <cstdint>

#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

/// Microseconds that one core takes over a product with `m` rows and the problem's N and K.
double estimate_us(const KernelSpec& spec, std::int64_t m);

/// The same model cut down to a line, cheap enough to ask at each launch and for each group.
class Pace {
 public:
  explicit Pace(const KernelSpec& spec);

  /// Above 0 for any sizes.
  [[nodiscard]] double us(std::int64_t m, std::int64_t n, std::int64_t k) const {
    return (fixed_ + per_row_ * static_cast<double>(m)) * static_cast<double>((n + 1) * (k + 1));
  }

 private:
  double fixed_, per_row_;
};

/// How many threads, up to `limit`, gain more than it costs to wake them.
int useful_threads(double microseconds, int limit);

}  // namespace gemmsmith::cpu
