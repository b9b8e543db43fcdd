// Predicts a kernel's time.
#pragma once

#include <cstdint>

#include "plan/gpu/cost.h"
#include "plan/mma/spec.h"

namespace gemmsmith::mma {

/// A launch is bound by the slower of two things: the chain of steps on one multiprocessor, and the
/// bytes that pass through memory and L2.
class CostModel {
 public:
  /// Keeps references to `problem` and `spec`.
  CostModel(const Matmul& problem, const KernelSpec& spec, int sms);

  [[nodiscard]] Estimate at(std::int64_t size) const;

 private:
  const Matmul& problem_;
  const KernelSpec& spec_;
  double sms_, steps_;
  /// In nanoseconds, for one step: in the matrix units, and in shared memory.
  double multiplies_, reads_;
};

}  // namespace gemmsmith::mma
