// A kernel that runs beside ours, as a server's communication kernels do.
#pragma once

#include "harness/device.h"

namespace gemmsmith::test {

/// Returns `work`, started just after a kernel on another stream that takes a small part of every
/// multiprocessor for half a millisecond and floods its pipe to shared memory. Loads then take long
/// enough to lose any race. For NVIDIA's GPUs.
harness::Work beside_neighbour(harness::Work work);

}  // namespace gemmsmith::test
