// Chooses the few kernels that serve a range of M.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gemmsmith/context.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// Besides the generic one.
constexpr int kMaxKernels = 24;

struct Plan {
  /// Serves every M up to `last_m` that the stretches before it do not.
  struct Stretch {
    std::int64_t last_m;
    int kernel;
  };

  std::vector<KernelSpec> kernels;
  std::vector<Stretch> stretches;
  /// The kernel that takes over when a pointer turns out unaligned, if any other assumes alignment.
  std::optional<int> generic;

  [[nodiscard]] int kernel_for(std::int64_t m) const;
};

Plan make_plan(const Problem& problem, const Options& options, int sms);

/// What `Context::plan` and `Context::candidates` return.
std::vector<Kernel> describe(const Problem& problem, const Options& options, const Plan& plan,
                             int sms);
std::vector<Kernel> rank_candidates(const Problem& problem, const Options& options, int sms);

}  // namespace gemmsmith::hopper
