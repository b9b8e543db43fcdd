// Chooses the CPU kernels of a problem.
#pragma once

#include <vector>

#include "gemmsmith/context.h"
#include "plan/cpu/machine.h"
#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {

struct PlannedKernel {
  KernelSpec spec;
  /// The rows of one product that it serves.
  Range rows;
};

/// Throws `Status::unsupported` for options that only a GPU can honour.
void refuse_gpu_fields(const Options& options);

/// One or two kernels, in order of their rows. The number of threads has no say in it, so that it
/// has none in a result's bits. Throws `Status::unsupported` for options that a CPU cannot honour.
std::vector<PlannedKernel> plan(const Matmul& problem, const Options& options,
                                const Machine& machine);

/// The legal kernels at the largest M: the planned one, then the others, fastest first.
std::vector<PlannedKernel> candidates(const Matmul& problem, const Options& options,
                                      const Machine& machine);

int thread_limit(const Options& options, const Machine& machine);

Kernel describe(const PlannedKernel& kernel, const Options& options, const Machine& machine);

}  // namespace gemmsmith::cpu
