// What the back ends of all GPUs share, and what operations may ask of one.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend.h"
#include "compile/builder.h"
#include "gpu/module_loader.h"
#include "gpu/product_launch.h"
#include "util/fail.h"

namespace gemmsmith::gpu {

class GpuBackend : public Backend {
 public:
  GpuBackend(Builder& builder, Target target)
      : target_(std::move(target)), loader_(builder, target_) {}

  [[nodiscard]] std::string target() const final { return std::string(architecture().name); }
  [[nodiscard]] Chip chip() const final {
    return {target_.device ? target_.device->name : "", sms()};
  }
  [[nodiscard]] Compiler compiler() const final { return target_.compiler; }
  [[nodiscard]] GpuBackend* gpu() final { return this; }

  void check(const Options& options) const final {
    if (options.max_threads == 0) return;
    fail(Status::unsupported, "max_threads is {}, but it limits only the cpu target. Use max_sms.",
         options.max_threads);
  }

  [[nodiscard]] const Architecture& architecture() const { return target_.architecture; }
  [[nodiscard]] const Card& card() const { return target_.card; }
  [[nodiscard]] int sms() const { return card().sms; }
  Modules load(const std::vector<Program>& programs) { return loader_.load(programs); }

  /// The family's kernel, for operands that are views of patches.
  [[nodiscard]] virtual PatchStyle patch_style() const = 0;
  [[nodiscard]] virtual Program emit_product(const Product& product,
                                             std::string_view views) const = 0;
  [[nodiscard]] virtual ProductLauncher product_launcher() const = 0;

 private:
  Target target_;
  ModuleLoader loader_;
};

}  // namespace gemmsmith::gpu
