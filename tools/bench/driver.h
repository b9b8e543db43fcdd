// What timing needs of a device beyond the harness. On a GPU, a context must be current.
#pragma once

#include <functional>

#include "harness/device.h"

namespace gemmsmith::bench {

/// Puts the part with this index on this stream.
using Part = std::function<void(int, Stream)>;

/// Returns what gives each of `count` parts a stream of its own. They start after the work that is
/// on the caller's stream, and it waits for them all. It may be captured.
std::function<void(const Part&, Stream)> fan_out(harness::Device& gpu, int count);

/// One `cuLaunchKernel` of an empty kernel with no arguments, on a grid that fills an H100.
harness::Work empty_launch();

}  // namespace gemmsmith::bench
