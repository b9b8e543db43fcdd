// Predicts a kernel's time.
#pragma once

#include <cstdint>

#include "plan/gpu/cost.h"
#include "plan/hopper/few_rows.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// A launch is bound by the slower of two things: the chain of steps on one multiprocessor, at the
/// clock that the power limit allows, and the bytes that pass through memory.
class CostModel {
 public:
  /// Keeps references to `problem`, `spec` and `c`.
  CostModel(const Matmul& problem, const Options& options, const KernelSpec& spec, int sms,
            const Coefficients& c = kFitted);

  [[nodiscard]] Estimate at(std::int64_t m) const;

 private:
  [[nodiscard]] Grid grid_at(double m) const;
  [[nodiscard]] Bounds bounds(const Grid& grid) const;
  [[nodiscard]] double chunk(const Grid& grid) const;
  [[nodiscard]] double chain(const Grid& grid) const;
  [[nodiscard]] double bytes(const Grid& grid) const;
  [[nodiscard]] double memory(const Grid& grid) const;

  const Matmul& problem_;
  const KernelSpec& spec_;
  const Coefficients& coefficients_;
  double sms_, clusters_;
  /// Of one block's tile.
  double steps_;
  /// In nanoseconds: one chunk's work and waits, the gap between two tiles, and the last one's end.
  double chunk_multiplies_, chunk_work_, chunk_waits_, gap_, tail_;
};

}  // namespace gemmsmith::hopper
