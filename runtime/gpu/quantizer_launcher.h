// Fills in the argument of a quantiser's kernels, and launches them.
#pragma once

#include <memory>
#include <vector>

#include "backend.h"
#include "gpu/device.h"
#include "plan/gpu/quantizer.h"

namespace gemmsmith::gpu {

/// `modules` are in the order of their launches.
std::unique_ptr<QuantizerLauncher> make_quantizer_launcher(const QuantizerProblem& problem,
                                                           const Options& options,
                                                           const QuantizerSpec& spec,
                                                           Modules modules);

}  // namespace gemmsmith::gpu
