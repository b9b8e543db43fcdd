// Hopper's kernels, as a family that can be planned.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/gpu/architecture.h"
#include "plan/gpu/patches.h"
#include "plan/gpu/plan.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"

namespace gemmsmith::hopper {

/// Besides the generic one.
constexpr int kMaxKernels = 64;

using Plan = PlanOf<KernelSpec>;

struct Family {
  using Spec = KernelSpec;
  static constexpr int kMaxKernels = hopper::kMaxKernels;

  const Architecture& architecture;
  Options options;
  Card card;
  Coefficients coefficients = on_card(card);

  [[nodiscard]] std::vector<Spec> candidates(const Matmul& p) const {
    return list_candidates(p, options);
  }
  [[nodiscard]] static Spec generic(const Matmul& p) { return generic_kernel(p); }
  [[nodiscard]] CostModel model(const Matmul& p, const Spec& s) const {
    return {p, options, s, card.sms, coefficients};
  }
  [[nodiscard]] static std::string explain(const Spec& spec);

  [[nodiscard]] PatchStyle patch_style() const;
  [[nodiscard]] static Spec patch_spec(const Product& product);
};

/// With the rates of the card that was fitted.
Plan make_plan(const Matmul& problem, const Options& options, int sms);

/// A kernel for a dense `problem` of one row, with makers in place of its loads of A. None if they
/// do not suit the kernel that the plan has for it. All cards with `sms` get the same.
std::optional<KernelSpec> plan_with_makers(const Matmul& problem, const Options& options, int sms,
                                           Makers makers);

}  // namespace gemmsmith::hopper
