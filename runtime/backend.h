// The one interface behind which the targets differ.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "compile/source.h"
#include "core/call.h"
#include "core/patches.h"
#include "core/quantizer.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// The loaded kernels of one problem. It keeps alive all that they need.
class Launcher {
 public:
  virtual ~Launcher() = default;

  /// `call` is not empty.
  virtual void launch(const Call& call, Stream stream) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
  /// Waits for `stream`, and copies from the device's memory.
  virtual void read(void* host, const void* device, std::size_t bytes, Stream stream) const = 0;
};

/// The loaded kernels of one convolution.
class PatchLauncher {
 public:
  virtual ~PatchLauncher() = default;

  virtual void launch(const PatchCall& call, Stream stream) const = 0;
  /// Neither reads what the other writes, so they may overlap.
  virtual void launch_gradients(const PatchCall& dx, const PatchCall& dweight,
                                Stream stream) const {
    launch(dx, stream);
    launch(dweight, stream);
  }
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
};

/// The loaded kernels of one quantiser.
class QuantizerLauncher {
 public:
  virtual ~QuantizerLauncher() = default;

  virtual void launch(const QuantizerCall& call, Stream stream) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
};

/// What a back end plans for.
struct Chip {
  /// Such as "NVIDIA H100 PCIe". Empty for a GPU that is not there.
  std::string model;
  /// 0 for a CPU.
  int sms = 0;
};

/// `Context`'s functions, for a problem and options that have been validated. Each `sources`
/// function gives what its `compile` function would build, and needs no device.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string target() const = 0;
  [[nodiscard]] virtual Chip chip() const = 0;
  [[nodiscard]] virtual Compiler compiler() const = 0;

  virtual std::unique_ptr<Launcher> compile(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Source> sources(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Kernel> plan(const Matmul& problem, const Options& options) = 0;
  virtual std::vector<Kernel> candidates(const Matmul& problem, const Options& options) = 0;
  virtual std::string emit(const Matmul& problem, const Options& options) = 0;

  /// `options` has no schedule and no `batch_invariant`. Its `static_weights` holds for the first
  /// pass alone.
  virtual std::unique_ptr<PatchLauncher> compile_patches(const Patches& patches,
                                                         const Options& options) = 0;
  virtual std::vector<Source> patch_sources(const Patches& patches, const Options& options) = 0;

  /// `options` has no schedule.
  virtual std::unique_ptr<QuantizerLauncher> compile_quantizer(const QuantizerProblem& problem,
                                                               const Options& options) = 0;
  virtual std::vector<Source> quantizer_sources(const QuantizerProblem& problem,
                                                const Options& options) = 0;
};

}  // namespace gemmsmith
