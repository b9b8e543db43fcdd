// Hopper's kernels, as a family that can be planned.
#pragma once

#include <string>
#include <vector>

#include "plan/gpu/architecture.h"
#include "plan/gpu/patches.h"
#include "plan/gpu/plan.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"

namespace gemmsmith::hopper {

/// Besides the generic one.
constexpr int kMaxKernels = 40;

using Plan = PlanOf<KernelSpec>;

struct Family {
  using Spec = KernelSpec;
  static constexpr int kMaxKernels = hopper::kMaxKernels;

  const Architecture& architecture;
  Options options;
  int sms;

  [[nodiscard]] std::vector<Spec> candidates(const Problem& p) const {
    return list_candidates(p, options);
  }
  [[nodiscard]] static Spec generic(const Problem& p) { return generic_kernel(p); }
  [[nodiscard]] CostModel model(const Problem& p, const Spec& s) const {
    return {p, options, s, sms};
  }
  [[nodiscard]] static std::string explain(const Spec& spec);

  [[nodiscard]] PatchStyle patch_style() const;
  [[nodiscard]] static Spec patch_spec(const Product& product);
};

Plan make_plan(const Problem& problem, const Options& options, int sms);

}  // namespace gemmsmith::hopper
