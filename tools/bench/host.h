// What gemmsmith costs the host: launching, compiling and loading.
#pragma once

#include <cstdint>
#include <vector>

#include "bench/race.h"
#include "gemmsmith/context.h"

namespace gemmsmith::bench {

/// The host's time in one call, on a GPU: of `gemm` with pointers that it has never seen, of an
/// empty kernel's `cuLaunchKernel`, and of `cublasLtMatmul`. `inputs` is one product.
std::vector<Timing> launch_costs(const Gemm& gemm, const Inputs& inputs);

/// The median time of a `Context::compile` that needs one new kernel.
struct BuildCosts {
  std::int64_t kernels = 0;
  double compile_seconds = 0, load_seconds = 0;
};

/// Compiles the planner's best few schedules one at a time into an empty, temporary cache, and
/// then loads them from it.
BuildCosts build_costs(ContextOptions where, const Problem& problem, Options options);

}  // namespace gemmsmith::bench
