// A wave's operands for 64 bytes of K, on their way from LDS to MFMA.
//
// A lane reads 16 bytes of one row, which feed one instruction or several. That shuffles K, which
// does no harm, as it shuffles A and B alike.
#pragma once

#include "mma/layout_amd.cuh"

namespace gemmsmith::mma {

class Slice {
 public:
  static constexpr int kPerChunk = 2;

  DEVICE void read(int chunk_at, int index) {
    const int at = chunk_at + swizzled(warp_lane() % 16, 4 * index + warp_lane() / 16);
#pragma unroll
    for (int n = 0; n < kAtomsN; ++n) {
      b_[n] = *shared_at<Unit>(at + B::kAt + (warp_n() + n * kAtomN) * 128);
    }
#pragma unroll
    for (int m = 0; m < kAtomsM; ++m) {
      a_[m] = *shared_at<Unit>(at + A::kAt + (warp_m() + m * kAtomM) * 128);
    }
  }

  /// An instruction that needs the sums of the one just before it would stall.
  DEVICE void multiply(Atoms<Partial>& sums) const {
    constexpr int kAtoms = kAtomsN * kAtomsM;
#pragma unroll
    for (int i = 0; i < kParts * kAtoms; ++i) {
      const int part = i / kAtoms, n = i % kAtoms / kAtomsM, m = i % kAtomsM;
      multiply_part(sums[n][m], b_[n], a_[m], part);
    }
  }

 private:
  using Unit = Lanes<u32, 4>;

  Unit b_[kAtomsN], a_[kAtomsM];
};

}  // namespace gemmsmith::mma
