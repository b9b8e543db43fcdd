// Shares the blocks of a convolution's passes among threads.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend.h"
#include "plan/cpu/patch_plan.h"

namespace gemmsmith::cpu {

using CompileGemm = std::function<std::unique_ptr<Launcher>(const PlannedGemm&)>;

std::unique_ptr<PatchLauncher> make_patch_launcher(const Patches& patches,
                                                   const std::vector<PassPlan>& plans,
                                                   const CompileGemm& compile, int max_threads);

}  // namespace gemmsmith::cpu
