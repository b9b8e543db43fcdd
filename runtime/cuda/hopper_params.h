// Filling in the parts of the kernel's argument that all its launchers share.
#pragma once

#include <cstdint>

#include "cuda/driver.h"
#include "cuda/tensor_map.h"
#include "gemmsmith/gemm.h"
#include "plan/hopper/spec.h"

namespace gemmsmith::cuda {

/// The block and shared memory of a kernel, with one cluster as its grid.
LaunchConfig launch_shape(const hopper::KernelSpec& spec);

/// Puts `config` on `stream`, as a dependent launch if the options allow one.
void set_stream(LaunchConfig& config, Stream stream, const Options& options);

/// Whether the next kernel may start early. It would settle on what `max_sms` leaves free.
inline bool releases_dependents(const Options& options) {
  return options.dependent_launch && options.max_sms == 0;
}

/// Sets the order of the tiles in a product of `params.m` by `params.n`.
void set_tile_order(hopper::Params& params, const hopper::KernelSpec& spec,
                    std::int64_t inner_batch);

/// Encodes the maps of A or B, if the host is to.
void set_input_maps(hopper::Params& params, hopper::TensorId id, const hopper::Side& side,
                    const Stored& x, int rank, Gating gating = Gating::none);

}  // namespace gemmsmith::cuda
