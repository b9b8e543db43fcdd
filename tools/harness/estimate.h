// An epilogue's operations in FP64, with a bound on how far a right kernel's FP32 may be from them.
#pragma once

#include <span>
#include <vector>

#include "util/expression.h"

namespace gemmsmith::harness {

/// An infinite `error` admits any result, as after a division by what may be zero.
struct Estimate {
  double value = 0, error = 0;
};

Estimate apply(Op op, Estimate x, Estimate y = {});

/// `symbols` has a value for each of the expression's. `scratch` saves allocations.
Estimate evaluate(const Expression& expression, std::span<const Estimate> symbols,
                  std::vector<Estimate>& scratch);

/// The scale that an FP8 `type` computes for `results`.
Estimate scale_for(Type type, std::span<const Estimate> results);

/// `x` once it has been divided by `scale` and stored as `type`.
Estimate stored_as(Type type, Estimate x, double scale);

}  // namespace gemmsmith::harness
