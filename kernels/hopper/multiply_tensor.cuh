// Multiplies one slab by one chunk on the tensor cores, asynchronously. The emitter chooses the
// `LeftOperand`, which says where they find Left.
#pragma once

#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

/// `left` and `right` are offsets within the step, in units of 16 bytes.
template <int kUsed>
DEVICE void multiply(Partial (&sums)[4 * kQuads], const Ring& ring, u32 left, u32 right, bool add) {
#pragma unroll
  for (int box = 0; box < Right::kBoxes; ++box) {
    const LeftOperand slab(ring, left, box);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      wgmma<8 * kUsed>(sums, slab.slice(i), describe_right(ring, right, box, i),
                       add || box > 0 || i > 0);
    }
  }
}

}  // namespace gemmsmith::hopper
