// Finds a slab and a chunk in the stage, for the `multiply` that the emitter has chosen.
#pragma once

#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

template <int kUsed>
DEVICE void multiply_slab(Partial (&sums)[4 * kQuads], const Consumer& self, const Ring& ring,
                          int chunk, int slab, bool add, int first_quad = 0) {
  multiply<kUsed>(sums, ring, (chunk * kChunkBytes + Left::kAt) / 16 + slab * 512 + self.slab_units,
                  right_at(chunk) + first_quad * 64, add);
}

}  // namespace gemmsmith::hopper
