// An AMD GPU, and the kernels loaded on it.
#pragma once

#include <memory>

#include "gemmsmith/context.h"
#include "gpu/device.h"

namespace gemmsmith::hip {

/// The calling thread's device. This starts HIP. Throws `gpu::NoDevice`, or `Status::unavailable`
/// if there is one that cannot be used.
std::shared_ptr<const gpu::Device> current_device();

Component device_component();

}  // namespace gemmsmith::hip
