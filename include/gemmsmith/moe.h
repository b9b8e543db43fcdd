// A whole layer of a mixture of experts. docs/moe.md explains it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "gemmsmith/export.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

enum class Scoring { softmax, sigmoid };

/// Picks each token's experts from a router's logits. Those with the highest scores come first, and
/// of equals the one with the lowest id. A NaN is lower than any number.
struct Routing {
  Scoring scoring = Scoring::softmax;
  /// f32, bf16 or f16.
  Type logits = f32;
  /// `routing_bias` is added to the scores to pick by, but not to the weights.
  bool bias = false;
  /// The experts lie in equal runs, and a token picks from only its best `kept_groups` of them. A
  /// group counts for its best score, or with a bias for the sum of its best two.
  std::int64_t groups = 1, kept_groups = 1;
  /// A token's weights are its picks' scores, divided by their sum if this is set, times `scale`.
  bool renormalize = false;
  float scale = 1;

  bool operator==(const Routing&) const = default;
};

/// For each token, with e = ids[token, pick] and w = weights[token, pick]:
///
///     h = activation(x * up[e]^T + bias_up[e])
///     y = the sum over its picks of w * (h * down[e]^T + bias_down[e])
///
/// h and each expert's result are rounded to x's type. The sum is in FP32, in the order of the
/// picks. A pick that names no local expert adds nothing, whatever its weight.
struct MoeProblem {
  /// Tokens, and the experts that each one visits.
  Range m{};
  std::int64_t picks = 0;
  /// x and y are [m, hidden], and h has `width` columns. `up` is [experts, 2 * width, hidden], or
  /// half of that with no gate. `down` is [experts, hidden, width].
  std::int64_t experts = 0, hidden = 0, width = 0;

  /// Of x, y and `shared`: f32, bf16 or f16.
  Type x = bf16;
  /// The types of both products, as in `Problem`. The layer quantises x and h to an 8-bit `a`.
  /// That is x's type if unset, or where `scaling` covers A, b's or else e4m3.
  std::optional<Type> a{}, b{};
  /// Both or neither.
  std::optional<Packing> up_packing{}, down_packing{};
  /// One scale for all of A is given, as `scale_x` and `scale_h`. Others are computed.
  Scaling scaling = Scaling::none;
  bool power_of_two = false, fast_accum = false;
  /// The type of both biases, if there are any. `bias_up` has one element for each row of `up`.
  std::optional<Type> bias{};

  /// An epilogue over `gate` and `up`, or over `acc`, and no other name.
  std::string activation = "silu(gate) * up";
  Gating gating = Gating::none;

  /// int32 or int64.
  Type ids = int32;
  /// If not 0, ids count this many experts, and `expert_map` has each one's local number, or -1.
  std::int64_t all_experts = 0;
  /// A launch then reads `logits`, and writes `ids` and `weights`.
  std::optional<Routing> routing{};
  /// w multiplies x, and not the expert's result.
  bool weighs_input = false;
  /// A shared expert's result is added to y.
  bool shared = false;

  /// Tokens run in pieces whose rows take no more bytes than this, or else one at a time.
  std::int64_t max_workspace = std::int64_t{1} << 30;
  /// `shared` lies as y does. Only the weights may be transposed, or have a batch stride.
  Layout x_layout{}, y_layout{}, up_layout{}, down_layout{};

  bool operator==(const MoeProblem&) const = default;
};

/// Every pointer is to the device's memory. Packed weights lie at a multiple of 16, and all else
/// needs only its element's alignment.
struct MoeArgs {
  /// May be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{};
  const void *x = nullptr, *up = nullptr, *down = nullptr;
  /// [m, picks]. The weights are f32.
  const void *ids = nullptr, *weights = nullptr;
  /// May be x or `shared` itself.
  void* y = nullptr;
  const void *scale_up = nullptr, *scale_down = nullptr, *scale_x = nullptr, *scale_h = nullptr;
  const void *bias_up = nullptr, *bias_down = nullptr;
  const void* shared = nullptr;
  /// int32 [all_experts].
  const void* expert_map = nullptr;
  /// [m, n] and f32 [n], where ids count n experts.
  const void *logits = nullptr, *routing_bias = nullptr;
  /// `Moe::workspace_bytes({m})` bytes at a multiple of 16, which no other launch in flight uses.
  /// Any content will do.
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name.
class GEMMSMITH_EXPORT Moe : public Operation {
 public:
  void launch(const MoeArgs& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Moe(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
