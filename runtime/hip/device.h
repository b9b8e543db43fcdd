// An AMD GPU, and the kernels loaded on it.
#pragma once

#include <memory>

#include "gemmsmith/context.h"
#include "gpu/device.h"

namespace gemmsmith::hip {

/// Whether there is a runtime, and a device of any kind.
bool has_device();

/// The calling thread's device. Throws `Status::unavailable` if no target suits it.
std::shared_ptr<const gpu::Device> current_device();

Component device_component();

}  // namespace gemmsmith::hip
