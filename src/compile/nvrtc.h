// NVIDIA's run-time compiler, loaded on first use.
#pragma once

#include <string>
#include <vector>

#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// A `Compiler` of CUDA C++ to a CUBIN for `source.architecture`. The log holds ptxas's report of
/// registers, spills and lost performance.
Binary compile_with_nvrtc(const Source& source);

Component nvrtc_component();

/// The libraries to try, in order.
std::vector<std::string> nvrtc_candidates();

}  // namespace gemmsmith
