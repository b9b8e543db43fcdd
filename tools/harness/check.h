// Comparing a launch's result with an FP64 reference, element by element.
#pragma once

#include "harness/report.h"
#include "harness/workload.h"

namespace gemmsmith::harness {

/// Waits for the device and checks D and its scales. If the reference would take more than
/// `max_multiply_adds` (a core does about 1e9 a second), it checks an even sample of rows, the
/// first and the last among them. Stray writes are always looked for everywhere.
Report check(const Workload& workload, double max_multiply_adds = 1e11);

}  // namespace gemmsmith::harness
