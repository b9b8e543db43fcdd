// Shares the blocks of a launch's products among threads.
#pragma once

#include <memory>
#include <span>

#include "backend.h"
#include "compile/source.h"
#include "plan/cpu/planner.h"

namespace gemmsmith::cpu {

void require_no_stream(Stream stream);

/// Loads `binaries`, one for each of `kernels`.
std::unique_ptr<Launcher> make_launcher(std::span<const PlannedKernel> kernels,
                                        std::span<const Binary> binaries, int max_threads);

}  // namespace gemmsmith::cpu
