// Chooses a compiler for AMD's chips.
#pragma once

#include <string>

#include "compile/source.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// A `Compiler` of HIP to a code object: hiprtc if it knows `source.architecture`, and else clang.
Binary compile_for_amd(const Source& source);

/// Which compiler `chip` gets, or why it gets none.
Component amd_compiler_component(const std::string& chip);

}  // namespace gemmsmith
