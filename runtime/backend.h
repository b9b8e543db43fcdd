// The one interface behind which the targets differ.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "compile/source.h"
#include "core/call.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

namespace cpu {
struct Machine;
}
namespace gpu {
class GpuBackend;
}

/// The loaded kernels of one problem. It keeps alive all that they need.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// `call` has something to write, and the workspace if there is one.
  virtual void launch(const Call& call, Stream stream) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  /// Whether that launch would count in `Call::progress`, for the next product to follow.
  [[nodiscard]] virtual bool reports_progress(const Call& /*call*/) const { return false; }
  /// Waits for `stream`, and copies from the device's memory.
  virtual void read(void* host, const void* device, std::size_t bytes, Stream stream) const = 0;
};

/// What a back end plans for.
struct Chip {
  /// Such as "NVIDIA H100 PCIe". Empty for a GPU that is not there.
  std::string model;
  /// 0 for a CPU.
  int sms = 0;
};

/// `Context`'s functions for an ordinary product, whose problem and options have been validated.
/// `sources` gives what `compile` would build, and needs no device.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string target() const = 0;
  [[nodiscard]] virtual Chip chip() const = 0;
  [[nodiscard]] virtual Compiler compiler() const = 0;
  /// Throws `Status::unsupported` for options that only another kind of target honours.
  virtual void check(const Options& options) const = 0;
  /// What an operation plans its own kernels with. Each is null for the other kind of target.
  [[nodiscard]] virtual const cpu::Machine* cpu() const { return nullptr; }
  [[nodiscard]] virtual gpu::GpuBackend* gpu() { return nullptr; }

  virtual std::unique_ptr<Launcher> compile(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Source> sources(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Kernel> plan(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Kernel> candidates(const Matmul& problem, const Options& options) = 0;
  virtual std::string emit(const Matmul& problem, const Options& options) = 0;
};

}  // namespace gemmsmith
