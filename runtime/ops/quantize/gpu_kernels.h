// A quantiser's kernels, on any GPU.
#pragma once

#include <vector>

#include "gemmsmith/quantizer.h"
#include "ops/quantize/gpu_pieces.h"

namespace gemmsmith::gpu {

PieceSpec plan_quantizer(const QuantizerProblem& problem);

PieceKernel quantizer_kernel(const QuantizerProblem& problem, std::string_view function);

/// In the order of their launches.
std::vector<Program> emit_quantizer(const Architecture& architecture,
                                    const QuantizerProblem& problem, const PieceSpec& spec);

}  // namespace gemmsmith::gpu
