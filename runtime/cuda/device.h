// An NVIDIA GPU, and the kernels loaded on it.
#pragma once

#include <memory>

#include "cuda/contexts.h"
#include "gemmsmith/context.h"
#include "gpu/device.h"

namespace gemmsmith::cuda {

/// The calling thread's device, else the first. CUDA is not started until it loads a kernel.
/// Throws `gpu::NoDevice`, or `Status::unavailable` if there is one that cannot be used.
std::shared_ptr<const gpu::Device> current_device();

Component device_component();

/// That of the device that loaded `module`.
const Home& home_of(const gpu::Module& module);

}  // namespace gemmsmith::cuda
