// A GPU and its kernels, whoever made it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "emit/gpu/source.h"
#include "gemmsmith/error.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith::gpu {

/// HIP counts the threads of a grid in 32 bits.
constexpr int kMaxHipBlocks = (1 << 22) - 1;

/// One loaded kernel. It stays until the process ends: nothing says when a graph is done with it,
/// and unloading waits for the device, which would break a capture in progress.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// The clusters that the device can run at once. Most clusters are one block.
  [[nodiscard]] virtual int resident_clusters() const = 0;
  /// A `dependent` launch may start while the kernel before it drains.
  virtual void launch(std::int64_t clusters, void* argument, Stream stream,
                      bool dependent) const = 0;
  /// Waits for `stream`, and copies from the device's memory.
  virtual void read(void* host, const void* device, std::size_t bytes, Stream stream) const = 0;
};

using Modules = std::vector<const Module*>;

/// The machine has none of a vendor's GPUs, as opposed to one that cannot be used.
struct NoDevice : Error {
  explicit NoDevice(const std::string& message) : Error(Status::unavailable, message) {}
};

/// The GPU that a `Context` adopts.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::unique_ptr<const Module> load(const Architecture& target,
                                                           const Program& program,
                                                           const Binary& binary) const = 0;

  std::string name;
  /// The target that suits it best.
  const Architecture* architecture = nullptr;
  int sms = 0, ordinal = 0;
  /// The CUDA context that was current, if any. It serves only threads that have none.
  void* context = nullptr;
};

}  // namespace gemmsmith::gpu
