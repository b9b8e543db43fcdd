#include "cuda/hopper_backend.h"

#include <mutex>
#include <optional>
#include <unordered_map>

#include "compile/nvrtc.h"
#include "core/fail.h"
#include "cuda/hopper_launcher.h"
#include "emit/hopper/emit.h"
#include "plan/hopper/cost.h"

namespace gemmsmith::cuda {
namespace {

std::vector<Source> sources_of(const Problem& problem, const hopper::Plan& plan) {
  std::vector<Source> sources;
  sources.reserve(plan.kernels.size());
  for (const auto& spec : plan.kernels) sources.push_back(hopper::emit(problem, spec));
  return sources;
}

class HopperBackend final : public Backend {
 public:
  explicit HopperBackend(Builder& builder) : builder_(builder) {
    try {
      device_ = current_device();
    } catch (const Error& error) {
      device_.sms = hopper::kDefaultSms;
      why_no_device_ = error.what();
    }
  }

  [[nodiscard]] std::string target() const override { return "sm_90a"; }

  std::unique_ptr<Launcher> compile(const Problem& problem, const Options& options) override {
    hopper::Plan plan = make_plan(problem, options);
    if (!why_no_device_.empty()) fail(Status::unavailable, "{}", why_no_device_);
    auto modules = load(plan, sources_of(problem, plan));
    return std::make_unique<HopperLauncher>(problem, options, std::move(plan), std::move(modules));
  }

  void precompile(const Problem& problem, const Options& options) override {
    builder_.build(sources_of(problem, make_plan(problem, options)), compile_with_nvrtc);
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

 private:
  [[nodiscard]] hopper::Plan make_plan(const Problem& problem, const Options& options) const {
    if (options.max_threads != 0) {
      fail(Status::unsupported,
           "max_threads is {}, but it limits only the cpu target. Use max_sms.",
           options.max_threads);
    }
    return hopper::make_plan(problem, options, device_.sms);
  }

  // Problems share each module that they have in common. Nothing compiles under the lock.
  std::vector<std::shared_ptr<const Module>> load(const hopper::Plan& plan,
                                                  const std::vector<Source>& sources) {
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
      auto module = std::make_shared<const Module>(device_, sources[i].name, binaries[j],
                                                   launch_shape(plan.kernels[i]));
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

std::unique_ptr<Backend> make_hopper_backend(Builder& builder) {
  return std::make_unique<HopperBackend>(builder);
}

}  // namespace gemmsmith::cuda
