// Predicts a kernel's time.
#pragma once

#include <cstdint>

#include "plan/gpu/cost.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// An H100 SXM's, which is assumed when planning for a GPU that is not there.
constexpr int kDefaultSms = 132;

/// A launch is bound by the slowest of three things: the chain of steps on one multiprocessor, the
/// bytes that pass through memory, and the energy that the power limit allows.
class CostModel {
 public:
  /// Keeps references to `problem` and `spec`.
  CostModel(const Matmul& problem, const Options& options, const KernelSpec& spec, int sms);

  [[nodiscard]] Estimate at(std::int64_t m) const;

 private:
  struct Grid;

  [[nodiscard]] Grid grid_at(double m) const;
  [[nodiscard]] double chain(const Grid& grid) const;
  [[nodiscard]] double bytes(const Grid& grid) const;
  [[nodiscard]] double memory(const Grid& grid) const;
  [[nodiscard]] double power(const Grid& grid) const;

  const Matmul& problem_;
  const KernelSpec& spec_;
  double sms_, clusters_;
  /// Of one block's tile.
  double steps_;
  /// In nanoseconds: one chunk's work and waits, the gap between two tiles, and the last one's end.
  double chunk_multiplies_, chunk_work_, chunk_waits_, gap_, tail_;
  /// One chunk's energy, as nanoseconds at the power limit.
  double chunk_energy_;
};

}  // namespace gemmsmith::hopper
