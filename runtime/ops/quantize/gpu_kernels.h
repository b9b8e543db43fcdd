// How a quantiser's kernels divide its matrix, on any GPU. `kernels/gpu/quantize.cuh` has the
// terms.
#pragma once

#include <cstdint>
#include <vector>

#include "emit/gpu/source.h"
#include "gemmsmith/quantizer.h"

namespace gemmsmith::gpu {

struct QuantizerSpec {
  /// `holders` is the threads that hold one piece.
  int threads = 0, holders = 0, units = 0;
  int rows = 1, across = 0, rounds = 1;
  /// A first kernel finds the tensor's largest magnitude.
  bool measures = false;

  /// The pieces of a matrix of `m` by `k`, and the blocks that would take one turn each over them.
  [[nodiscard]] std::int64_t pieces(std::int64_t m, std::int64_t k) const;
  [[nodiscard]] std::int64_t turns(std::int64_t m, std::int64_t k) const;
};

QuantizerSpec plan_quantizer(const QuantizerProblem& problem);

/// In the order of their launches.
std::vector<Program> emit_quantizer(const Architecture& architecture,
                                    const QuantizerProblem& problem, const QuantizerSpec& spec);

}  // namespace gemmsmith::gpu
