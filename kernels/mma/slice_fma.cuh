// A warp's operands for 4 elements of K, for exact FP32 products, which NVIDIA's tensor cores lack.
// It keeps their layout of sums, so the rest of the kernel cannot tell.
#pragma once

#include "mma/layout_nvidia.cuh"

namespace gemmsmith::mma {

class Slice {
 public:
  static constexpr int kPerChunk = 8;

  DEVICE void read(int chunk_at, int index) {
    const auto unit = [&](int tile_at, u32 row, u32 row_in_atom) INLINED {
      return *shared_at<float4>(chunk_at + tile_at + row * 128 + swizzled(row_in_atom, index));
    };
#pragma unroll
    for (int i = 0; i < 2 * kAtomsN; ++i) {
      b_[i] = unit(B::kAt, warp_n() + i * 8, n_in_atom(0));
    }
#pragma unroll
    for (int i = 0; i < 2 * kAtomsM; ++i) {
      a_[i] = unit(A::kAt, warp_m() + i / 2 * kAtomM, m_in_atom(i % 2));
    }
  }

  DEVICE void multiply(Atoms<float>& sums) const {
    for_each_sum([&](int n, int m, int i) INLINED {
      const float4 x = b_[2 * n + i / 2], y = a_[2 * m + i % 2];
      float& sum = sums[n][m][i];
      sum = fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
    });
  }

 private:
  float4 b_[2 * kAtomsN], a_[2 * kAtomsM];
};

}  // namespace gemmsmith::mma
