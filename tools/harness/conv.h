// What the public headers say of a convolution's tensors.
#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/conv.h"
#include "harness/setup.h"

namespace gemmsmith::harness {

/// The sizes of a tensor, in the order in which it is stored.
std::vector<std::int64_t> shape_of(const ConvProblem& problem, Slot role, std::int64_t batch);

/// The layer of the other kind that leads back from y's shape.
ConvProblem mirrored(ConvProblem problem);

}  // namespace gemmsmith::harness
