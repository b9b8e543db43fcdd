// A chain of one row as one kernel: Hopper's product, with warps that make its A.
#pragma once

#include <memory>

#include "cuda/hopper_launcher.h"
#include "gemmsmith/chain.h"
#include "ops/parts.h"

namespace gemmsmith::chain {

class OneKernel {
 public:
  /// Null where the chain has no such kernel. `problem` is valid.
  static std::unique_ptr<OneKernel> assemble(Parts& parts, const ChainProblem& problem,
                                             const Options& options);

  OneKernel(const Matmul& product, const Options& options, const hopper::KernelSpec& spec,
            const NormParams& settings);

  /// `args` have one row. Returns false, and launches nothing, if a tensor is unaligned.
  [[nodiscard]] bool try_launch(const LaunchArgs& args, Stream stream) const;

 private:
  Matmul product_;
  /// All but the addresses.
  NormParams settings_;
  cuda::HopperLauncher launcher_;
};

}  // namespace gemmsmith::chain
