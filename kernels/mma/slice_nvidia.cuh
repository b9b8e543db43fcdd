// A warp's operands for 32 bytes of K, on their way from shared memory to `mma.sync`.
#pragma once

#include "gpu/codes.cuh"
#include "mma/layout_nvidia.cuh"

namespace gemmsmith::mma {

/// Reads `kCount` matrices of 8 rows by 16 bytes. Each lane names one row of them.
template <int kCount>
DEVICE void load_matrices(u32* words, int row_at) {
  if constexpr (kCount == 4) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row_at))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(row_at))
                 : "memory");
  }
}

class Slice {
 public:
  static constexpr int kPerChunk = 4;

  DEVICE void read(int chunk_at, int index) {
    const u32 lane = warp_lane();
    const int b_at = B::kAt + warp_n() * 128 + swizzled(lane % 16, 2 * index + lane / 16);
    const int a_at =
        A::kAt + warp_m() * 128 + swizzled(lane % 8 + lane / 16 * 8, 2 * index + lane / 8 % 2);
#pragma unroll
    for (int n = 0; n < kAtomsN; ++n) load_matrices<4>(b_ + 4 * n, chunk_at + b_at + n * 16 * 128);
#pragma unroll
    for (int m = 0; m < kAtomsM; m += 2) {
      const int at = chunk_at + a_at + m * 8 * 128;
      m + 1 < kAtomsM ? load_matrices<4>(a_ + 2 * m, at) : load_matrices<2>(a_ + 2 * m, at);
    }
  }

  DEVICE void multiply(Atoms<Partial>& sums) const {
    if constexpr (kWidens) {
      widened<A::Type, B::Type>(0).multiply_atoms(sums);
      widened<A::Type, B::Type>(8).multiply_atoms(sums);
    } else {
      multiply_atoms(sums);
    }
    if constexpr (kPromotes) end_slice();
  }

 private:
  /// The odd or the even elements of K. Their order is free, so long as A and B agree on it.
  template <class OfA, class OfB>
  DEVICE Slice widened(int shift) const {
    Slice wide;
#pragma unroll
    for (int i = 0; i < 4 * kAtomsN; ++i) wide.b_[i] = to_halves(OfB{}, b_[i] << shift);
#pragma unroll
    for (int i = 0; i < 2 * kAtomsM; ++i) wide.a_[i] = to_halves(OfA{}, a_[i] << shift);
    return wide;
  }

  /// Goes back and forth, so that each instruction shares an operand with the one before.
  DEVICE void multiply_atoms(Atoms<Partial>& sums) const {
#pragma unroll
    for (int i = 0; i < kAtomsN * kAtomsM; ++i) {
      const int m = i / kAtomsN, n = m % 2 ? kAtomsN - 1 - i % kAtomsN : i % kAtomsN;
      multiply_atom(sums[n][m], b_ + 4 * n, a_ + 2 * m);
    }
  }

  u32 b_[4 * kAtomsN], a_[2 * kAtomsM];
};

}  // namespace gemmsmith::mma
