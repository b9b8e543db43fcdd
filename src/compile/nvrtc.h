// NVIDIA's run-time compiler, loaded on first use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/source.h"
#include "gemmsmith/context.h"
#include "util/cuda.h"

namespace gemmsmith {

/// Compiles CUDA C++ to a CUBIN for `source.architecture`. The log holds ptxas's report of
/// registers, spills and lost performance.
Binary compile_with_nvrtc(const Source& source);

/// That function, passing over what a later NVRTC made than this machine's driver can load.
Compiler nvrtc_compiler();

Component nvrtc_component();

/// The libraries to try, in order.
std::vector<std::string> nvrtc_candidates(std::optional<CudaVersion> driver);

}  // namespace gemmsmith
