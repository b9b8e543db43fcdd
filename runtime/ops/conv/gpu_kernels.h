// A convolution's passes as products of the one kernel, and the small kernels around them.
//
//   pass       A                   B                   D
//   coarsen    patch x feature     packed weights      patch x channel
//   refine     patch x channel     packed weights      patch x feature
//   correlate  feature x patch     channel x patch     partial sums, in the workspace
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "emit/gpu/source.h"
#include "ops/conv/patches.h"
#include "plan/gpu/patches.h"

namespace gemmsmith::gpu {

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

struct PassKernel : Program {
  /// Such as "pack", and a sentence on what it does.
  std::string job, reason;
};

/// Gets the text of the operands' views.
using ProductEmitter = std::function<Program(const Product&, std::string_view views)>;

/// A pass's kernels, in the order in which they run.
std::vector<PassKernel> emit_pass(const Architecture& architecture, const PassPlan& plan,
                                  const ProductEmitter& emit_product);

/// The problem whose product is the forward pass, if its tensors are plain matrices already.
std::optional<Problem> as_dense(const Patches& patches);

/// Elements from one packed row of `k` weights to the next.
std::int64_t packed_stride(Type type, std::int64_t k);

}  // namespace gemmsmith::gpu
