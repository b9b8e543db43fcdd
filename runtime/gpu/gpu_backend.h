// What the back ends of all GPUs share: convolutions and quantisers.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend.h"
#include "compile/builder.h"
#include "gpu/device.h"
#include "gpu/module_loader.h"
#include "gpu/patch_launcher.h"

namespace gemmsmith::gpu {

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
  Modules load(const std::vector<Program>& programs) { return loader_.load(programs); }

 private:
  [[nodiscard]] virtual PatchStyle patch_style() const = 0;
  [[nodiscard]] virtual Program emit_product(const Product& product,
                                             std::string_view views) const = 0;
  [[nodiscard]] virtual ProductLauncher product_launcher() const = 0;

  [[nodiscard]] std::vector<Program> programs_of(const PassPlan& plan) const;

  Target target_;
  ModuleLoader loader_;
};

}  // namespace gemmsmith::gpu
