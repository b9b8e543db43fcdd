#pragma once

#include <vector>

#include "emit/gpu/source.h"
#include "ops/quantize/gpu_plan.h"

namespace gemmsmith::gpu {

/// A quantiser's kernels, in the order of their launches.
std::vector<Program> emit_quantizer(const Architecture& architecture,
                                    const QuantizerProblem& problem, const QuantizerSpec& spec);

}  // namespace gemmsmith::gpu
