// Building the kernels of many requests as one list, so that no core idles between two of them.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compile/builder.h"
#include "gemmsmith/manifest.h"

namespace gemmsmith {

/// Both throw `Error` unless another process with the same settings will find the kernels.
void precompile(std::span<const Source> sources, Builder& builder, const Compiler& compiler);

/// `sources_of` is called from many threads at once.
Precompiled precompile_all(std::span<const Request> requests, const PrecompileOptions& options,
                           const std::function<std::vector<Source>(const Request&)>& sources_of,
                           Builder& builder, const Compiler& compiler);

}  // namespace gemmsmith
