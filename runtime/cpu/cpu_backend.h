// The target "cpu".
#pragma once

#include <memory>

#include "backend.h"
#include "compile/builder.h"

namespace gemmsmith::cpu {

/// Planning and emitting work without LLVM. `builder` outlives the result.
std::unique_ptr<Backend> make_backend(Builder& builder);

/// This machine's vectors and cores. Does not throw.
Component cpu_component();

}  // namespace gemmsmith::cpu
