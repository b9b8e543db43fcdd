// The steps of a layer of experts that are no product and no quantiser, on either kind of target.
#pragma once

#include <memory>

#include "gemmsmith/moe.h"
#include "gpu/moe_params.h"
#include "ops/definition.h"

namespace gemmsmith::moe {

/// It never moves.
class Steps {
 public:
  Steps() = default;
  Steps(const Steps&) = delete;
  Steps& operator=(const Steps&) = delete;
  virtual ~Steps() = default;

  /// Only for a problem that has a `routing`.
  virtual void route(const Params& params, Stream stream) const = 0;
  virtual void sort(const Params& params, Stream stream) const = 0;
  virtual void sum(const Params& params, Stream stream) const = 0;
};

// `problem` is valid, and outlives the result.
std::unique_ptr<Steps> cpu_steps(Parts& parts, const MoeProblem& problem, const Options& options);
std::unique_ptr<Steps> gpu_steps(Parts& parts, const MoeProblem& problem, const Options& options);

}  // namespace gemmsmith::moe
