// The one interface behind which the targets differ.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/call.h"
#include "core/patches.h"
#include "core/quantizer.h"
#include "gemmsmith/context.h"
#include "gemmsmith/error.h"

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
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
};

/// The loaded kernels of one quantiser.
class QuantizerLauncher {
 public:
  virtual ~QuantizerLauncher() = default;

  virtual void launch(const QuantizerCall& call, Stream stream) const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const { return 0; }
};

/// `Context`'s functions, for a problem and options that have been validated.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string target() const = 0;
  virtual std::unique_ptr<Launcher> compile(const Problem& problem, const Options& options) = 0;
  virtual void precompile(const Problem& problem, const Options& options) = 0;
  virtual std::vector<Kernel> plan(const Problem& problem, const Options& options) = 0;
  virtual std::vector<Kernel> candidates(const Problem& problem, const Options& options) = 0;
  virtual std::string emit(const Problem& problem, const Options& options) = 0;

  /// `options` has no schedule and no `batch_invariant`. Its `static_weights` holds for the first
  /// pass alone.
  virtual std::unique_ptr<PatchLauncher> compile_patches(const Patches& patches,
                                                         const Options& options) = 0;
  virtual void precompile_patches(const Patches& patches, const Options& options) = 0;

  /// `options` has no schedule.
  virtual std::unique_ptr<QuantizerLauncher> compile_quantizer(const QuantizerProblem&,
                                                               const Options&) {
    throw Error(Status::unsupported, "This target has no quantisers yet.");
  }
  virtual void precompile_quantizer(const QuantizerProblem&, const Options&) {
    throw Error(Status::unsupported, "This target has no quantisers yet.");
  }
};

}  // namespace gemmsmith
