// One launch of a product over patches.
#pragma once

#include "gpu/device.h"
#include "plan/gpu/patches.h"

namespace gemmsmith::gpu {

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

}  // namespace gemmsmith::gpu
