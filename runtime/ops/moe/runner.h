// Launches a layer of experts, on any target.
#pragma once

#include <memory>

#include "gemmsmith/moe.h"
#include "ops/definition.h"

namespace gemmsmith::moe {

/// `problem` is valid, and outlives the result.
std::unique_ptr<Runner> assemble(Parts& parts, const MoeProblem& problem, const Options& options);

}  // namespace gemmsmith::moe
