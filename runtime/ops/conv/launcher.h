// Launches the passes of a convolution, on either kind of target.
#pragma once

#include <cstddef>
#include <memory>

#include "gemmsmith/schedule.h"
#include "ops/conv/patches.h"
#include "ops/definition.h"

namespace gemmsmith {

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
  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;
};

// `options` has no schedule and no `batch_invariant`. Its `static_weights` holds for the first
// pass alone.

namespace cpu {
std::unique_ptr<PatchLauncher> assemble(Parts& parts, const Patches& patches,
                                        const Options& options);
}
namespace gpu {
std::unique_ptr<PatchLauncher> assemble(Parts& parts, const Patches& patches,
                                        const Options& options);
}

}  // namespace gemmsmith
