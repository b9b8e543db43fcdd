// Launches a norm, on either kind of target.
#pragma once

#include <cstdint>
#include <memory>

#include "core/call.h"
#include "gemmsmith/norm.h"
#include "ops/definition.h"

namespace gemmsmith {

/// The weight and the bias have a row stride of 0, as has all that the problem lacks.
struct NormCall {
  std::int64_t m = 0;
  View x{}, residual{}, second_residual{}, weight{}, bias{}, y{}, sum{}, scale{};
  void* workspace = nullptr;
};

/// `args` suit the problem.
NormCall resolve(const NormProblem& problem, const LaunchArgs& args);

// `problem` has its types filled in and outlives the result, and `options` has no schedule.

namespace cpu {
std::unique_ptr<Runner> assemble_norm(Parts& parts, const NormProblem& problem,
                                      const Options& options);
}
namespace gpu {
std::unique_ptr<Runner> assemble_norm(Parts& parts, const NormProblem& problem,
                                      const Options& options);
}

}  // namespace gemmsmith
