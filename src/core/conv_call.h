// The arguments of a convolution, checked and sorted into passes.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "core/patches.h"
#include "gemmsmith/conv.h"

namespace gemmsmith {

/// `problem` has been validated. Throws `Error` if the arguments do not suit it. A pass that has
/// nothing to write is left out.
std::optional<PatchCall> resolve(const ConvProblem& problem, const ConvArgs& args,
                                 std::size_t workspace_bytes);

/// For dx, dweight and dbias.
std::array<std::optional<PatchCall>, 3> resolve(const ConvProblem& problem,
                                                const ConvGradientArgs& args,
                                                std::size_t workspace_bytes);

}  // namespace gemmsmith
