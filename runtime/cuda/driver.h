// NVIDIA's driver, loaded on first use. It must be for CUDA 12 or later.
#pragma once

#include "util/cuda_driver.h"

namespace gemmsmith::cuda {

/// Does not start CUDA. Throws `gpu::NoDevice` if there is no driver, and `Status::unavailable` if
/// it is too old.
const Driver& driver();

/// Throws `gpu::NoDevice` or `Status::unavailable` unless `result`, from `init`, is a success.
void check_start(Result result);

[[noreturn]] void throw_failure(Result result, const char* action);

/// Throws `Status::runtime_failed`, saying that CUDA could not do `action`.
inline void check(Result result, const char* action) {
  if (result != 0) throw_failure(result, action);
}

}  // namespace gemmsmith::cuda
