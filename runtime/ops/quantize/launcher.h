// Launches a quantiser, on either kind of target.
#pragma once

#include <cstdint>
#include <memory>

#include "core/call.h"
#include "gemmsmith/quantizer.h"
#include "ops/definition.h"

namespace gemmsmith {

struct QuantizerCall {
  std::int64_t m = 0;
  View x{}, q{}, scale{};
  void* workspace = nullptr;
};

/// `args` suit the problem.
QuantizerCall resolve(const QuantizerProblem& problem, const LaunchArgs& args);

// `problem` outlives the result, and `options` has no schedule.

namespace cpu {
std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options);
}
namespace gpu {
std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options);
}

}  // namespace gemmsmith
