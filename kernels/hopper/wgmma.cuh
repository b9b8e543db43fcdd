// What surrounds the tensor cores' instruction, which the emitter writes for each kernel.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

/// Describes the `slice`th 32 bytes of K of a box that starts at `units` of 16 bytes. It lies under
/// the 128-byte swizzle, with its groups of 8 rows 1024 bytes apart.
template <class Side>
DEVICE u64 describe(u32 units, int slice) {
  static_assert(!Side::kMnMajor || Side::kBits == 16);
  // Those 32 bytes of K are 16 whole lines of an MN-major square.
  constexpr int kSliceBytes = Side::kMnMajor ? 16 * 128 : 32;
  constexpr u32 kSquareStride = Side::kMnMajor ? kSquareBytes >> 4 : 0;
  return u64{1} << 62 | u64{1024 >> 4} << 32 |
         units + slice * kSliceBytes / 16 + (kSquareStride << 16);
}

/// The same for a single row with no swizzle. The tensor core takes the units that follow each of
/// its own for seven more rows, and nothing that comes of those is stored.
DEVICE u64 describe_row(u32 units, int slice) {
  return u64{128 >> 4} << 32 | units + 2 * slice + (1 << 16);
}

/// The same for a chunk of Right, wherever that lies.
DEVICE u64 describe_right(const Ring& ring, u32 chunk_at, int box, int slice) {
  if constexpr (kMakesA) return describe_row(ring.row_units() + chunk_at + box * 8, slice);
  return describe<Right>(ring.stage_units() + chunk_at + box * Right::kRows * 8, slice);
}

DEVICE void begin_multiplies() { PTX("wgmma.fence.sync.aligned;"); }
DEVICE void commit_multiplies() { PTX("wgmma.commit_group.sync.aligned;"); }

template <int kPending>
DEVICE void wait_for_multiplies() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

}  // namespace gemmsmith::hopper
