// An NVIDIA GPU, and the kernels loaded on it.
#pragma once

#include <memory>

#include "cuda/driver.h"
#include "gemmsmith/context.h"
#include "gpu/device.h"

namespace gemmsmith::cuda {

/// Whether there is a driver, and a device of any kind.
bool has_device();

/// The calling thread's device, else the first. Throws `Status::unavailable` if no target suits it.
std::shared_ptr<const gpu::Device> current_device();

Component device_component();

/// The context in which one of its devices loaded `module`.
ContextHandle home_of(const gpu::Module& module);

}  // namespace gemmsmith::cuda
