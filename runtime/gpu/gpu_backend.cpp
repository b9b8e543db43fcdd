#include "gpu/gpu_backend.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "emit/gpu/patches.h"
#include "emit/gpu/quantizer.h"
#include "gpu/quantizer_launcher.h"
#include "util/fail.h"

namespace gemmsmith::gpu {

GpuBackend::GpuBackend(Builder& builder, Target target)
    : target_(std::move(target)), loader_(builder, target_) {}

std::string GpuBackend::target() const { return std::string(architecture().name); }

Chip GpuBackend::chip() const { return {target_.device ? target_.device->name : "", sms()}; }

std::vector<Program> GpuBackend::programs_of(const PassPlan& plan) const {
  return emit_pass(architecture(), plan, [&](const Product& product, std::string_view views) {
    return emit_product(product, views);
  });
}

std::unique_ptr<PatchLauncher> GpuBackend::compile_patches(const Patches& patches,
                                                           const Options& options) {
  const auto plans = plan_patches(patches, checked(options), sms(), patch_style());
  std::vector<Program> programs;
  std::vector<std::ptrdiff_t> starts{0};
  for (const PassPlan& plan : plans) {
    std::ranges::move(programs_of(plan), std::back_inserter(programs));
    starts.push_back(std::ssize(programs));
  }
  const Modules modules = load(programs);
  std::vector<LoadedPass> passes;
  passes.reserve(plans.size());
  for (std::size_t i = 0; i < plans.size(); ++i) {
    passes.push_back({plans[i], {modules.begin() + starts[i], modules.begin() + starts[i + 1]}});
  }
  const std::optional<Matmul> dense = as_dense(patches);
  return make_patch_launcher(patches, options, sms(), std::move(passes),
                             dense ? compile(*dense, options) : nullptr, product_launcher());
}

std::vector<Source> GpuBackend::patch_sources(const Patches& patches, const Options& options) {
  std::vector<Source> all;
  for (const PassPlan& plan : plan_patches(patches, checked(options), sms(), patch_style())) {
    std::ranges::move(sources_of(programs_of(plan)), std::back_inserter(all));
  }
  if (const auto dense = as_dense(patches)) {
    std::ranges::move(sources(*dense, options), std::back_inserter(all));
  }
  return all;
}

std::unique_ptr<QuantizerLauncher> GpuBackend::compile_quantizer(const QuantizerProblem& problem,
                                                                 const Options& options) {
  checked(options);
  const QuantizerSpec spec = plan_quantizer(problem);
  return make_quantizer_launcher(problem, options, spec,
                                 load(emit_quantizer(architecture(), problem, spec)));
}

std::vector<Source> GpuBackend::quantizer_sources(const QuantizerProblem& problem,
                                                  const Options& options) {
  checked(options);
  return sources_of(emit_quantizer(architecture(), problem, plan_quantizer(problem)));
}

Options GpuBackend::checked(const Options& options) {
  if (options.max_threads != 0) {
    fail(Status::unsupported, "max_threads is {}, but it limits only the cpu target. Use max_sms.",
         options.max_threads);
  }
  return options;
}

std::vector<Source> GpuBackend::sources_of(const std::vector<Program>& programs) {
  std::vector<Source> sources(programs.size());
  std::ranges::transform(programs, sources.begin(), &Program::source);
  return sources;
}

}  // namespace gemmsmith::gpu
