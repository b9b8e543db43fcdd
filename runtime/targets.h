// The one place that knows which back ends exist.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "backend.h"
#include "compile/builder.h"

namespace gemmsmith {

/// An empty `target` means the current GPU, else the CPU. `builder` outlives the result.
std::unique_ptr<Backend> make_backend(std::string_view target, Builder& builder);

/// The devices and compilers of all targets.
std::vector<Component> target_components();

}  // namespace gemmsmith
