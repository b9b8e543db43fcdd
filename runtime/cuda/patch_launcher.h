// Launches the kernels of a convolution's passes.
#pragma once

#include <memory>
#include <vector>

#include "backend.h"
#include "cuda/device.h"
#include "plan/hopper/patches.h"

namespace gemmsmith::cuda {

struct LoadedPass {
  hopper::PassPlan plan;
  /// One for each of its kernels, in their order.
  std::vector<std::shared_ptr<const Module>> modules;
};

/// The shapes of a pass's kernels, in their order.
std::vector<LaunchConfig> launch_shapes(const hopper::PassPlan& plan);

/// `dense` runs the forward pass if that is a plain product, and is null otherwise.
std::unique_ptr<PatchLauncher> make_patch_launcher(const Patches& patches, const Options& options,
                                                   int sms, std::vector<LoadedPass> passes,
                                                   std::unique_ptr<Launcher> dense);

}  // namespace gemmsmith::cuda
