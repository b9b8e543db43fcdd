// Filling in the parts of a kernel's argument that all launchers share.
#pragma once

#include <cstdint>

#include "core/call.h"
#include "gpu/params.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::gpu {

/// Whether the next kernel may start early. It would settle on what `max_sms` leaves free.
inline bool releases_dependents(const Options& options) {
  return options.dependent_launch && options.max_sms == 0;
}

Divisor divisor(std::int64_t value);

/// Sets the sizes, the tensors and the tables.
void set_operands(Params& params, const Matmul& problem, const Call& call);

/// Sets the order of the tiles in a product of `params.m` by `params.n`.
void set_tile_order(Params& params, const Tiling& tiling, std::int64_t inner_batch);

}  // namespace gemmsmith::gpu
