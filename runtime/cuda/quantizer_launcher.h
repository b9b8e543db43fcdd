// Fills in the argument of a quantiser's kernels, and launches them.
#pragma once

#include <memory>
#include <vector>

#include "backend.h"
#include "cuda/device.h"
#include "plan/quantizer.h"

namespace gemmsmith::cuda {

LaunchConfig launch_shape(const QuantizerSpec& spec);

/// `modules` are in the order of their launches.
std::unique_ptr<QuantizerLauncher> make_quantizer_launcher(
    const QuantizerProblem& problem, const Options& options, const QuantizerSpec& spec,
    std::vector<std::shared_ptr<const Module>> modules);

}  // namespace gemmsmith::cuda
