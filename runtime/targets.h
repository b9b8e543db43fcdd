// The one place that knows which back ends exist.
#pragma once

#include <memory>
#include <vector>

#include "backend.h"
#include "compile/builder.h"

namespace gemmsmith {

/// An empty target means the current GPU, else the CPU. `builder` outlives the result.
std::unique_ptr<Backend> make_backend(const ContextOptions& options, Builder& builder);

/// The devices and compilers of all targets.
std::vector<Component> target_components();

}  // namespace gemmsmith
