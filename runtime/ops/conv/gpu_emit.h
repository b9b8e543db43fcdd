#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "emit/gpu/source.h"
#include "ops/conv/gpu_plan.h"

namespace gemmsmith::gpu {

/// Gets the text of the operands' views.
using ProductEmitter = std::function<Program(const Product&, std::string_view views)>;

/// A pass's kernels, in the order in which they run.
std::vector<Program> emit_pass(const Architecture& architecture, const PassPlan& plan,
                               const ProductEmitter& emit_product);

}  // namespace gemmsmith::gpu
