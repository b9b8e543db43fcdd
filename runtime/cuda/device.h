// An NVIDIA GPU, and the kernels loaded on it.
#pragma once

#include <cstdint>
#include <memory>

#include "cuda/contexts.h"
#include "gemmsmith/context.h"
#include "gpu/device.h"

namespace gemmsmith::cuda {

/// The calling thread's device, else the first. CUDA is not started until it loads a kernel.
/// Throws `gpu::NoDevice`, or `Status::unavailable` if there is one that cannot be used.
std::shared_ptr<const gpu::Device> current_device();

Component device_component();

/// A launch whose argument takes the driver's help to fill in, as tensor maps do. The thread has a
/// context for as long as this lives.
class ScopedLaunch {
 public:
  /// A CUDA device loaded `module`.
  ScopedLaunch(const gpu::Module& module, Stream stream);

  /// As `gpu::Module::launch`.
  void start(std::int64_t clusters, void* argument, bool dependent) const;

 private:
  const gpu::Module& module_;
  Stream stream_;
  ScopedContext scope_;
};

}  // namespace gemmsmith::cuda
