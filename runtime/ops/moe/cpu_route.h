// One token's routing, on a CPU.
#pragma once

#include <span>

#include "gemmsmith/moe.h"

namespace gemmsmith::moe {

/// Fills `ids` and `weights`. `bias` is null unless `routing` has one.
void route_token(const Routing& routing, std::span<const float> logits, const float* bias,
                 std::span<int> ids, float* weights);

}  // namespace gemmsmith::moe
