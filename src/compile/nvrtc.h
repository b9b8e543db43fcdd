// NVIDIA's run-time compiler, loaded on first use.
#pragma once

#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// A `Compiler` of CUDA C++ to a CUBIN for `source.architecture`.
Binary compile_with_nvrtc(const Source& source);

Component nvrtc_component();

}  // namespace gemmsmith
