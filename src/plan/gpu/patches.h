// A product whose operands are views of patches, as a family of kernels sees it.
#pragma once

#include <functional>

#include "core/matmul.h"
#include "plan/gpu/index_map.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::gpu {

/// An operand of a product. See kernels/hopper/load_patches.cuh for the last three.
struct PatchView {
  IndexMap rows{}, columns{};
  int granule = 1, run_threads = 1, line_threads = 1;
};

struct Product {
  /// It is dense if B is the weights. An operand is transposed if its rows lie side by side.
  Matmul problem;
  PatchView a, b, d;
  /// From a column of D.
  IndexMap bias{};
  Tile tile{};
};

/// What the plan has to know of a family of kernels.
struct PatchStyle {
  std::function<Tile(const Product&)> tile;
  /// Results are stored from registers, so the weights are ordered to make them neighbours there.
  bool interleaves = false;
  int blocks_per_sm = 1;
};

}  // namespace gemmsmith::gpu
