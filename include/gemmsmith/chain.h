// A norm or a quantiser, and then the product whose A it makes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "gemmsmith/export.h"
#include "gemmsmith/norm.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"

namespace gemmsmith {

/// Exactly one of `norm` and `quantizer` is set. Its result is the product's A and scale_a, so both
/// have the same m, k, type, granularity and layouts. The product is dense, and has an n and a k.
struct ChainProblem {
  std::optional<NormProblem> norm{};
  std::optional<QuantizerProblem> quantizer{};
  Problem product{};

  bool operator==(const ChainProblem&) const = default;
};

/// As in `NormArgs` and `Args`, except that nothing of the norm is in place.
struct ChainArgs {
  /// May be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{};
  const void *x = nullptr, *residual = nullptr, *second_residual = nullptr;
  const void *norm_weight = nullptr, *norm_bias = nullptr;
  /// A launch writes these, all but a scale that is given.
  void *sum = nullptr, *a = nullptr, *scale_a = nullptr;
  const void *b = nullptr, *c = nullptr;
  void* d = nullptr;
  const void *scale_b = nullptr, *bias = nullptr;
  std::array<const void*, kMaxOperands> operands{};
  void* scale_d = nullptr;
  /// `Chain::workspace_bytes()` bytes at a multiple of 4, which no other launch in flight uses.
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name. It computes what the two would, launched one
/// after the other. On sm_90a, one row mostly takes only one kernel.
class GEMMSMITH_EXPORT Chain : public Operation {
 public:
  void launch(const ChainArgs& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Chain(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
