// Planning, for any family of kernels. A `Family` has
//     Spec, kMaxKernels
//     candidates(problem)       the legal kernels
//     generic(problem)          the one for any alignment
//     model(problem, spec)      whose `at(m)` is an `Estimate`
//     explain(spec)             a sentence on how it works
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "gemmsmith/context.h"
#include "plan/gpu/cost.h"
#include "plan/gpu/ranges.h"

namespace gemmsmith::gpu {

template <class Spec>
struct PlanOf {
  std::vector<Spec> kernels;
  std::vector<Stretch> stretches;
  /// The kernel that takes over when a pointer turns out unaligned, if any other assumes alignment.
  std::optional<int> generic;

  [[nodiscard]] int kernel_for(std::int64_t m) const {
    return std::ranges::lower_bound(stretches, m, {}, &Stretch::last_m)->kernel;
  }
};

template <class Family, class Spec = typename Family::Spec>
PlanOf<Spec> make_plan(const Family& family, const Matmul& problem) {
  const Matmul planned = planned_problem(problem);
  const std::vector<Spec> candidates = family.candidates(planned);
  std::vector<decltype(family.model(planned, candidates[0]))> models;
  models.reserve(candidates.size());
  for (const Spec& spec : candidates) models.push_back(family.model(planned, spec));
  const auto time = [&](std::size_t i, std::int64_t m) { return models[i].at(m).microseconds; };
  const Division division = divide_range(problem, candidates.size(), time, Family::kMaxKernels);

  PlanOf<Spec> plan{{}, division.stretches, {}};
  for (const std::size_t pick : division.picks) plan.kernels.push_back(candidates[pick]);
  if (std::ranges::any_of(plan.kernels, [](const Spec& s) {
        return s.a.assumes_alignment() || s.b.assumes_alignment();
      })) {
    plan.generic = static_cast<int>(plan.kernels.size());
    plan.kernels.push_back(family.generic(problem));
  }
  for (const Spec& s : plan.kernels) check_tile_count(problem, s.tiling(), s.shape().cluster);
  return plan;
}

template <class Family>
Kernel describe_kernel(const Family& family, const Matmul& problem, const typename Family::Spec& s,
                       const std::vector<Range>& serves) {
  const std::int64_t m = serves.empty() ? problem.m.max : serves.back().max;
  const Estimate e = family.model(problem, s).at(m);
  return {.schedule = s.schedule(),
          .serves = serves,
          .threads = s.threads,
          .registers = s.registers,
          .shared_bytes = s.shape().shared_bytes,
          .estimated_us = e.microseconds,
          .reason = fmt::format(
              "{}At M = {}, {:.0f} tiles run on {:.0f} multiprocessors, bound by {}. {}",
              s.choice.generic ? "Takes operands that turn out unaligned. " : "", m, e.tiles, e.sms,
              e.bound, family.explain(s))};
}

/// What `Context::plan` returns.
template <class Family>
std::vector<Kernel> describe_plan(const Family& family, const Matmul& problem) {
  const auto plan = make_plan(family, problem);
  std::vector<Kernel> kernels;
  kernels.reserve(plan.kernels.size());
  for (int i = 0; i < std::ssize(plan.kernels); ++i) {
    kernels.push_back(describe_kernel(family, problem, plan.kernels[i],
                                      ranges_served(problem, plan.stretches, i)));
  }
  return kernels;
}

/// What `Context::candidates` returns.
template <class Family>
std::vector<Kernel> rank_candidates(const Family& family, const Matmul& problem) {
  Matmul largest = problem;
  largest.m = problem.m.max;
  std::vector<Kernel> kernels;
  for (const auto& spec : family.candidates(largest)) {
    kernels.push_back(describe_kernel(family, problem, spec, {problem.m}));
  }
  std::ranges::stable_sort(kernels, {}, &Kernel::estimated_us);
  return kernels;
}

}  // namespace gemmsmith::gpu
