#pragma once

#include "device/case.h"
#include "harness/random.h"

namespace gemmsmith::test {

/// A valid problem of any form, type and layout, with options and a launch, but no schedule.
Case random_case(harness::Random& random, bool for_gpu, bool packed);
Packing random_packing(harness::Random& random);

/// A few schedule fields, which the planner is free to refuse.
Schedule random_constraints(harness::Random& random, const Problem& problem, bool for_gpu);

ConvCase random_conv(harness::Random& random);

}  // namespace gemmsmith::test
