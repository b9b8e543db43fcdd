#include "cuda/hopper_backend.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compile/nvrtc.h"
#include "core/fail.h"
#include "cuda/hopper_launcher.h"
#include "cuda/hopper_params.h"
#include "cuda/patch_launcher.h"
#include "cuda/quantizer_launcher.h"
#include "emit/hopper/emit.h"
#include "emit/hopper/patches.h"
#include "emit/hopper/quantizer.h"
#include "plan/hopper/cost.h"

namespace gemmsmith::cuda {
namespace {

std::vector<Source> sources_of(const Problem& problem, const hopper::Plan& plan) {
  std::vector<Source> sources;
  sources.reserve(plan.kernels.size());
  for (const auto& spec : plan.kernels) sources.push_back(hopper::emit(problem, spec));
  return sources;
}

std::vector<Source> sources_of(const std::vector<hopper::PassPlan>& plans) {
  std::vector<Source> sources;
  for (const auto& plan : plans) std::ranges::move(hopper::emit(plan), std::back_inserter(sources));
  return sources;
}

void check_options(const Options& options) {
  if (options.max_threads != 0) {
    fail(Status::unsupported, "max_threads is {}, but it limits only the cpu target. Use max_sms.",
         options.max_threads);
  }
}

class HopperBackend final : public Backend {
 public:
  HopperBackend(Builder& builder, int sms) : builder_(builder) {
    try {
      device_ = current_device();
    } catch (const Error& error) {
      device_.sms = hopper::kDefaultSms;
      why_no_device_ = error.what();
    }
    if (sms != 0) device_.sms = sms;
  }

  [[nodiscard]] std::string target() const override { return "sm_90a"; }
  [[nodiscard]] Chip chip() const override { return {device_.name, device_.sms}; }
  [[nodiscard]] Compiler compiler() const override { return compile_with_nvrtc; }

  std::unique_ptr<Launcher> compile(const Problem& problem, const Options& options) override {
    hopper::Plan plan = make_plan(problem, options);
    std::vector<LaunchConfig> shapes;
    shapes.reserve(plan.kernels.size());
    for (const auto& spec : plan.kernels) shapes.push_back(launch_shape(spec));
    auto modules = load(sources_of(problem, plan), shapes);
    return std::make_unique<HopperLauncher>(problem, options, std::move(plan), std::move(modules));
  }

  std::vector<Source> sources(const Problem& problem, const Options& options) override {
    return sources_of(problem, make_plan(problem, options));
  }

  std::vector<Kernel> plan(const Problem& problem, const Options& options) override {
    return hopper::describe(problem, options, make_plan(problem, options), device_.sms);
  }

  std::vector<Kernel> candidates(const Problem& problem, const Options& options) override {
    return hopper::rank_candidates(problem, options, device_.sms);
  }

  std::string emit(const Problem& problem, const Options& options) override {
    const hopper::Plan plan = make_plan(problem, options);
    return hopper::emit(problem, plan.kernels[plan.kernel_for(problem.m.max)]).text;
  }

  std::unique_ptr<PatchLauncher> compile_patches(const Patches& patches,
                                                 const Options& options) override {
    check_options(options);
    const auto plans = hopper::plan_patches(patches, options, device_.sms);
    std::vector<LaunchConfig> shapes;
    for (const auto& plan : plans)
      std::ranges::copy(launch_shapes(plan), std::back_inserter(shapes));
    const auto modules = load(sources_of(plans), shapes);

    std::vector<LoadedPass> passes;
    auto next = modules.begin();
    for (const auto& plan : plans) {
      const auto end = next + std::ssize(launch_shapes(plan));
      passes.push_back({plan, {std::exchange(next, end), end}});
    }
    const std::optional<Problem> dense = hopper::as_dense(patches);
    return make_patch_launcher(patches, options, device_.sms, std::move(passes),
                               dense ? compile(*dense, options) : nullptr);
  }

  std::vector<Source> patch_sources(const Patches& patches, const Options& options) override {
    check_options(options);
    std::vector<Source> all = sources_of(hopper::plan_patches(patches, options, device_.sms));
    if (const auto dense = hopper::as_dense(patches)) {
      std::ranges::move(sources(*dense, options), std::back_inserter(all));
    }
    return all;
  }

  std::unique_ptr<QuantizerLauncher> compile_quantizer(const QuantizerProblem& problem,
                                                       const Options& options) override {
    const QuantizerSpec spec = plan_quantizer(problem);
    const std::vector<Source> all = quantizer_sources(problem, options);
    return make_quantizer_launcher(problem, options, spec,
                                   load(all, std::vector(all.size(), launch_shape(spec))));
  }

  std::vector<Source> quantizer_sources(const QuantizerProblem& problem,
                                        const Options& options) override {
    check_options(options);
    return hopper::emit(problem, plan_quantizer(problem));
  }

 private:
  [[nodiscard]] hopper::Plan make_plan(const Problem& problem, const Options& options) const {
    check_options(options);
    return hopper::make_plan(problem, options, device_.sms);
  }

  // Problems share each module that they have in common. Nothing compiles under the lock.
  std::vector<std::shared_ptr<const Module>> load(const std::vector<Source>& sources,
                                                  const std::vector<LaunchConfig>& shapes) {
    if (!why_no_device_.empty()) fail(Status::unavailable, "{}", why_no_device_);
    std::vector<std::shared_ptr<const Module>> modules(sources.size());
    std::vector<std::size_t> missing;
    std::vector<Source> to_build;
    std::unique_lock lock(mutex_);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (const auto found = modules_.find(sources[i].text); found != modules_.end()) {
        modules[i] = found->second;
      } else {
        missing.push_back(i);
        to_build.push_back(sources[i]);
      }
    }
    lock.unlock();
    const std::vector<Binary> binaries = builder_.build(to_build, compile_with_nvrtc);
    lock.lock();
    for (std::size_t j = 0; j < missing.size(); ++j) {
      const std::size_t i = missing[j];
      auto module =
          std::make_shared<const Module>(device_, sources[i].name, binaries[j], shapes[i]);
      modules[i] = modules_.try_emplace(sources[i].text, std::move(module)).first->second;
    }
    return modules;
  }

  Builder& builder_;
  Device device_;
  std::string why_no_device_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Module>> modules_;
};

}  // namespace

std::unique_ptr<Backend> make_hopper_backend(Builder& builder, int sms) {
  return std::make_unique<HopperBackend>(builder, sms);
}

}  // namespace gemmsmith::cuda
