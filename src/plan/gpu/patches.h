// A convolution's passes as products of the one kernel, and the small kernels around them.
//
//   pass       A                   B                   D
//   coarsen    patch x feature     packed weights      patch x channel
//   refine     patch x channel     packed weights      patch x feature
//   correlate  feature x patch     channel x patch     partial sums, in the workspace
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "core/patches.h"
#include "plan/gpu/index_map.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::gpu {

/// An operand of a product. See kernels/hopper/load_patches.cuh for the last three.
struct PatchView {
  IndexMap rows{}, columns{};
  int granule = 1, run_threads = 1, line_threads = 1;
};

/// Writes element `to(i) + offset` with the sum of several arrays' elements `from(i)`.
struct Copy {
  Type in, out;
  IndexMap from, to;
  std::int64_t offset = 0;
};

/// Adds up the elements `terms(i)` of each channel, in parts.
struct Total {
  Type in;
  IndexMap terms;
  Digit channels;
  /// The channels that one block takes.
  int abreast;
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

/// One way to run a pass: its kernels, in the order of the fields.
struct PassPlan {
  Pass pass;
  /// Every tensor but the bias must start on a multiple of this many bytes.
  int alignment;
  /// Puts the weights in the workspace, as aligned rows.
  std::optional<Copy> pack{};
  std::variant<Product, Total> main;
  /// Clears what no patch covers, or adds up the `parts` partial sums.
  std::vector<Copy> finish{};
  int parts = 0;
  std::int64_t workspace_bytes = 0;
};

/// For each pass, the fastest way and then the way for any alignment.
std::vector<PassPlan> plan_patches(const Patches& patches, const Options& options, int sms,
                                   const PatchStyle& style);

/// The problem whose product is the forward pass, if its tensors are plain matrices already.
std::optional<Matmul> as_dense(const Patches& patches);

/// Elements from one packed row of `k` weights to the next.
std::int64_t packed_stride(Type type, std::int64_t k);

}  // namespace gemmsmith::gpu
