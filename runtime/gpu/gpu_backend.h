// What the back ends of all GPUs share: loading, convolutions and quantisers.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backend.h"
#include "compile/builder.h"
#include "gpu/device.h"
#include "gpu/patch_launcher.h"

namespace gemmsmith::gpu {

/// What a back end is made for. With no device, all but `compile` still works.
struct Target {
  const Architecture& architecture;
  Compiler compiler;
  /// Those that plans count on.
  int sms;
  std::shared_ptr<const Device> device;
  std::string why_no_device;
  /// What `compile` builds for. A newer GPU runs an older target's source, compiled for itself.
  std::string_view compiled_for;
};

class GpuBackend : public Backend {
 public:
  GpuBackend(Builder& builder, Target target);

  [[nodiscard]] std::string target() const final;
  [[nodiscard]] Chip chip() const final;
  [[nodiscard]] Compiler compiler() const final { return target_.compiler; }

  std::unique_ptr<PatchLauncher> compile_patches(const Patches& patches,
                                                 const Options& options) final;
  std::vector<Source> patch_sources(const Patches& patches, const Options& options) final;
  std::unique_ptr<QuantizerLauncher> compile_quantizer(const QuantizerProblem& problem,
                                                       const Options& options) final;
  std::vector<Source> quantizer_sources(const QuantizerProblem& problem,
                                        const Options& options) final;

 protected:
  [[nodiscard]] const Architecture& architecture() const { return target_.architecture; }
  [[nodiscard]] int sms() const { return target_.sms; }
  /// Returns them if they suit a GPU.
  static Options checked(const Options& options);
  static std::vector<Source> sources_of(const std::vector<Program>& programs);
  Modules load(const std::vector<Program>& programs);

 private:
  [[nodiscard]] virtual PatchStyle patch_style() const = 0;
  [[nodiscard]] virtual Program emit_product(const Product& product,
                                             std::string_view views) const = 0;
  [[nodiscard]] virtual ProductLauncher product_launcher() const = 0;

  [[nodiscard]] std::vector<Program> programs_of(const PassPlan& plan) const;

  Builder& builder_;
  Target target_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Module>> modules_;
};

}  // namespace gemmsmith::gpu
