// A GPU and its kernels, whoever made it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "emit/gpu/source.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith::gpu {

/// HIP counts the threads of a grid in 32 bits.
constexpr int kMaxHipBlocks = (1 << 22) - 1;

/// One loaded kernel.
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

using Modules = std::vector<std::shared_ptr<const Module>>;

/// The GPU that a `Context` adopts.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::shared_ptr<const Module> load(const Architecture& target,
                                                           const Program& program,
                                                           const Binary& binary) const = 0;

  std::string name;
  /// The target that suits it best.
  const Architecture* architecture = nullptr;
  int sms = 0;
};

}  // namespace gemmsmith::gpu
