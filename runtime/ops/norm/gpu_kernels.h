// A norm's kernels, on any GPU.
#pragma once

#include <vector>

#include "gemmsmith/norm.h"
#include "ops/quantize/gpu_pieces.h"

namespace gemmsmith::gpu {

/// `problem` has its types filled in. The plan does not depend on m, so neither does a row's
/// result.
PieceSpec plan_norm(const NormProblem& problem);

/// Of all that it loads.
int column_bytes(const NormProblem& problem);

PieceKernel norm_kernel(const NormProblem& problem, std::string_view function, bool whole);

/// In the order of their launches. Those that move `whole` units need every row to be aligned.
std::vector<Program> emit_norm(const Architecture& architecture, const NormProblem& problem,
                               PieceSpec spec, bool whole);

}  // namespace gemmsmith::gpu
