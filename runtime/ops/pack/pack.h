// Packing on a GPU. The host's own is public.
#pragma once

#include "gemmsmith/weights.h"
#include "gpu/gpu_backend.h"

namespace gemmsmith::packer {

/// One kernel serves every format.
gpu::Program program(const gpu::Architecture& architecture);

/// `kernel` is that program.
void pack_with(const gpu::Module& kernel, const StoredWeights& weights, void* packed,
               Stream stream);

}  // namespace gemmsmith::packer
