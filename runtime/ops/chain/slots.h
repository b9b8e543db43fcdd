// Where a chain's tensors are in `LaunchArgs`.
#pragma once

#include "ops/gemm/product.h"

namespace gemmsmith::chain {

/// The product's operands keep their slots. A dense one has no tables, so the rest take theirs.
enum : int {
  kA = static_cast<int>(Role::a),
  kScaleA = static_cast<int>(Role::scale_a),
  kX = kGroups,
  kResidual,
  kNormWeight,
  kNormBias,
  kSum,
  kSecondResidual,
  kSlots,
};

/// The product's part of a launch.
inline LaunchArgs product_args(LaunchArgs args) {
  for (int slot = kX; slot < kSlots; ++slot) args.tensors[slot] = nullptr;
  return args;
}

}  // namespace gemmsmith::chain
