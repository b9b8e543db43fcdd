#pragma once

#include "gemmsmith/problem.h"
#include "harness/random.h"

namespace gemmsmith::test {

/// Gives `problem` an epilogue, with its operands and gating, that uses the alpha, beta and bias
/// which the problem sets. Products are multiplied by `shrink`, so that activations do not
/// saturate.
void add_random_epilogue(harness::Random& random, Problem& problem, float shrink);

}  // namespace gemmsmith::test
