#pragma once

#include <vector>

#include "compile/source.h"
#include "plan/hopper/patches.h"

namespace gemmsmith::hopper {

/// The sources of a pass's kernels, in the order in which they run.
std::vector<Source> emit(const PassPlan& plan);

}  // namespace gemmsmith::hopper
