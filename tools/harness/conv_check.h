// Comparing a convolution's results with the direct one's, element by element.
#pragma once

#include "harness/conv_workload.h"
#include "harness/report.h"

namespace gemmsmith::harness {

/// Waits for the device and checks y or a gradient. Of a result past 32 MiB it reads that much, in
/// pieces from its start to its end. In those it finds any element that was not written, and
/// compares as many as `max_multiply_adds` pay for (a core does about 1e8 a second).
Report check(const ConvWorkload& workload, ConvRole result, double max_multiply_adds);

}  // namespace gemmsmith::harness
