#pragma once

#include <vector>

#include "compile/source.h"
#include "plan/quantizer.h"

namespace gemmsmith::hopper {

/// A quantiser's kernels, in the order of their launches.
std::vector<Source> emit(const QuantizerProblem& problem, const QuantizerSpec& spec);

}  // namespace gemmsmith::hopper
