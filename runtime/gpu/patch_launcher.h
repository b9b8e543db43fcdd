// Launches the kernels of a convolution's passes.
#pragma once

#include <memory>
#include <vector>

#include "backend.h"
#include "gpu/device.h"
#include "plan/gpu/patches.h"

namespace gemmsmith::gpu {

struct LoadedPass {
  PassPlan plan;
  /// One for each of its kernels, in their order.
  Modules modules;
};

struct ProductLaunch {
  const Product& product;
  const Module& module;
  Params& params;
  int blocks;
  Stream stream;
  bool dependent;
};

/// A family's way to launch it.
using ProductLauncher = void (*)(const ProductLaunch&);

/// `dense` runs the forward pass if that is a plain product, and is null otherwise.
std::unique_ptr<PatchLauncher> make_patch_launcher(const Patches& patches, const Options& options,
                                                   int sms, std::vector<LoadedPass> passes,
                                                   std::unique_ptr<Launcher> dense,
                                                   ProductLauncher launch_product);

}  // namespace gemmsmith::gpu
