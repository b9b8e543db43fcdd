// The kernels for every GPU but Hopper, as a family that can be planned.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "gemmsmith/cards.h"
#include "plan/gpu/plan.h"
#include "plan/mma/cost.h"

namespace gemmsmith::mma {

using Plan = PlanOf<KernelSpec>;

struct Family {
  using Spec = KernelSpec;
  /// Besides the generic one.
  static constexpr int kMaxKernels = 16;

  const Architecture& architecture;
  Options options;
  Card card;

  /// Legal kernels that have every field that the user set. Throws `Status::unsupported`, with the
  /// reason, if there is none.
  [[nodiscard]] std::vector<Spec> candidates(const Matmul& problem) const;
  /// It is the same for all sizes.
  [[nodiscard]] Spec generic(const Matmul& problem) const;
  [[nodiscard]] CostModel model(const Matmul& problem, const Spec& spec) const {
    return {problem, spec, options.max_sms > 0 ? std::min(card.sms, options.max_sms) : card.sms};
  }
  [[nodiscard]] static std::string explain(const Spec& spec);

  [[nodiscard]] PatchStyle patch_style() const;
  [[nodiscard]] Spec patch_spec(const Product& product) const;
};

}  // namespace gemmsmith::mma
