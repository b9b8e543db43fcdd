// The back end of one family of kernels.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gpu/gpu_backend.h"
#include "plan/gpu/cards.h"
#include "plan/gpu/plan.h"

namespace gemmsmith::gpu {

/// Besides what planning needs, `Family` has `patch_style()` and `patch_spec(product)`.
/// `kEmit(problem, spec, views)` gives a kernel's source.
template <class Family, auto kEmit, class FamilyLauncher>
class FamilyBackend : public GpuBackend {
 public:
  using GpuBackend::GpuBackend;

  std::unique_ptr<Launcher> compile(const Matmul& problem, const Options& options) override {
    auto plan = make_plan(family(options), problem);
    std::vector<Program> programs;
    programs.reserve(plan.kernels.size());
    for (const Spec& spec : plan.kernels) {
      programs.push_back({kEmit(problem, spec, {}), spec.shape()});
    }
    Modules modules = load(programs);
    return std::make_unique<FamilyLauncher>(problem, options, std::move(plan), std::move(modules));
  }

  /// Those of its kin too, so that a cache serves any card with as many multiprocessors.
  std::vector<Source> sources(const Matmul& problem, const Options& options) override {
    check(options);
    std::vector<Source> all;
    for (const Card& each : kin_of(card())) {
      for (const Spec& spec : make_plan(Family{architecture(), options, each}, problem).kernels) {
        Source source = kEmit(problem, spec, {});
        if (std::ranges::count(all, source.text, &Source::text) == 0)
          all.push_back(std::move(source));
      }
    }
    return all;
  }

  std::vector<Kernel> plan(const Matmul& problem, const Options& options) override {
    return describe_plan(family(options), problem);
  }

  std::vector<Kernel> candidates(const Matmul& problem, const Options& options) override {
    return rank_candidates(family(options), problem);
  }

  std::string emit(const Matmul& problem, const Options& options) override {
    const auto plan = make_plan(family(options), problem);
    return kEmit(problem, plan.kernels[plan.kernel_for(problem.m.max)], {}).text;
  }

 private:
  using Spec = typename Family::Spec;

  [[nodiscard]] Family family(const Options& options = {}) const {
    check(options);
    return {architecture(), options, card()};
  }

  [[nodiscard]] PatchStyle patch_style() const override { return family().patch_style(); }

  [[nodiscard]] Program emit_product(const Product& product,
                                     std::string_view views) const override {
    const Spec spec = family().patch_spec(product);
    return {kEmit(product.problem, spec, views), spec.shape()};
  }

  [[nodiscard]] ProductLauncher product_launcher() const override {
    return FamilyLauncher::launch_product;
  }
};

}  // namespace gemmsmith::gpu
