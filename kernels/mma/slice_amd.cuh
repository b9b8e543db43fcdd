// A wave's operands for 64 bytes of K, on their way from LDS to MFMA.
//
// A lane reads 16 bytes of one row, which feed one instruction or several. That shuffles K, which
// does no harm, as it shuffles A and B alike.
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

/// The rows of B and of A that meet in a lane's sum `i`.
DEVICE u32 n_in_atom(int i) { return warp_lane() / 16 * 4 + i; }
DEVICE u32 m_in_atom(int) { return warp_lane() % 16; }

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
      Partial(&sum)[4] = sums[n][m];
      const auto next =
          multiply_atom(bit_cast<Parts>(b_[n]).of[part], bit_cast<Parts>(a_[m]).of[part],
                        Lanes<Partial, 4>{sum[0], sum[1], sum[2], sum[3]});
      sum[0] = next[0], sum[1] = next[1], sum[2] = next[2], sum[3] = next[3];
    }
  }

 private:
  using Unit = Lanes<u32, 4>;
  static constexpr int kParts = sizeof(Unit) / sizeof(Factor);
  struct Parts {
    Factor of[kParts];
  };

  Unit b_[kAtomsN], a_[kAtomsM];
};

}  // namespace gemmsmith::mma
