// Multiplies one slab by one chunk on the tensor cores, asynchronously.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

/// Describes a tile under the 128-byte swizzle, whose groups of 8 rows lie 1024 bytes apart.
template <class Side>
DEVICE u64 describe(u32 units) {
  constexpr u32 kBoxStride = Side::kMnMajor ? kBoxBytes >> 4 : 0;
  return u64{1} << 62 | u64{1024 >> 4} << 32 | units + (kBoxStride << 16);
}

DEVICE void begin_multiplies() { PTX("wgmma.fence.sync.aligned;"); }
DEVICE void commit_multiplies() { PTX("wgmma.commit_group.sync.aligned;"); }

template <int kPending>
DEVICE void wait_for_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// `left` and `right` are offsets within the ring's stage, in units of 16 bytes.
template <int kUsed>
DEVICE void multiply(Partial (&sums)[4 * kQuads], const Ring& ring, u32 left, u32 right, bool add) {
  // One instruction takes 32 bytes of K, which are 16 whole lines of an MN-major box.
  constexpr int kLeftStep = Left::kMnMajor ? 16 * 128 : 32;
  constexpr int kRightStep = Right::kMnMajor ? 16 * 128 : 32;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    wgmma<8 * kUsed>(sums, describe<Left>(ring.stage_units() + left + i * kLeftStep / 16),
                     describe<Right>(ring.stage_units() + right + i * kRightStep / 16),
                     add || i > 0);
  }
}

}  // namespace gemmsmith::hopper
