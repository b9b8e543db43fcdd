// A layer of experts, checked, and the products and quantisers that it is made of.
#pragma once

#include <cstdint>

#include "gemmsmith/moe.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"

namespace gemmsmith::moe {

constexpr std::int64_t kMaxExperts = 4096, kMaxPicks = 64;
constexpr std::int64_t kMaxRoutedExperts = 1024, kMaxGroups = 32;

/// In the order of `MoeArgs`.
enum MoeSlot : int {
  kX,
  kUp,
  kDown,
  kIds,
  kWeights,
  kY,
  kScaleUp,
  kScaleDown,
  kScaleX,
  kScaleH,
  kBiasUp,
  kBiasDown,
  kShared,
  kExpertMap,
  kLogits,
  kRoutingBias,
  kSlots,
};

/// With its types and gating filled in. Throws `Error` if it is wrong.
MoeProblem validated(MoeProblem problem, const Options& options);

// All below take such a problem.

/// Those that ids count.
inline std::int64_t routed_experts(const MoeProblem& p) {
  return p.all_experts > 0 ? p.all_experts : p.experts;
}
inline bool quantizes(const MoeProblem& p) { return size_of(p.a.value()) == 1; }
/// The rows of one expert's `up`.
inline std::int64_t up_rows(const MoeProblem& p) {
  return p.gating == Gating::none ? p.width : 2 * p.width;
}

/// Each serves one piece of the tokens. The named operands of the first are each row's weight, if
/// that multiplies the input, and then any bias: that of `acc`, or those of `gate` and of `up`.
Problem up_product(const MoeProblem& p);
Problem down_product(const MoeProblem& p);
QuantizerProblem x_quantizer(const MoeProblem& p);
QuantizerProblem h_quantizer(const MoeProblem& p);

}  // namespace gemmsmith::moe
