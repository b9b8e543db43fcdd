// The warps that make A, where it is one row that needs only copying into shared memory.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

struct Makers {
  static DEVICE void run(const Params& p) {
    constexpr int kStep = kChunks * kChunkElements, kBytes = sizeof(A::Element);
    const auto* row = row_to_make<A::Element>(p);
    wait_for_previous_kernel();
    // TMA fills the last step of B with zeros, which must not meet a NaN.
    const int end = ceil_div(p.k, kStep) * kStep;
    for (int k = maker_thread() * 16 / kBytes; k < end; k += 32 * kMakerWarps * 16 / kBytes) {
      copy_async<16>(kRowAt + k * kBytes, row + k, k < p.k);
    }
    commit_copies();
    wait_for_copies<0>();
    announce_row();
  }
};

}  // namespace gemmsmith::hopper
