// Where MFMA keeps the sums and the factors of an atom.
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

/// The rows of B and of A that meet in a lane's sum `i`.
DEVICE u32 n_in_atom(int i) { return warp_lane() / 16 * 4 + i; }
DEVICE u32 m_in_atom(int) { return warp_lane() % 16; }

/// A lane gives one row of B, and one of A. Of each, it gives a quarter of K.
constexpr int kLaneRows = 1;
DEVICE u32 factor_row() { return warp_lane() % 16; }
DEVICE u32 factor_quarter() { return warp_lane() / 16; }

/// The instructions that 16 bytes of each row feed.
constexpr int kParts = 16 / sizeof(Factor);

DEVICE void multiply_part(Partial (&sums)[4], const auto& b, const auto& a, int part) {
  struct Parts {
    Factor of[kParts];
  };
  const auto next = multiply_atom(bit_cast<Parts>(b).of[part], bit_cast<Parts>(a).of[part],
                                  Lanes<Partial, 4>{sums[0], sums[1], sums[2], sums[3]});
  sums[0] = next[0], sums[1] = next[1], sums[2] = next[2], sums[3] = next[3];
}

/// Or else the compiler reads several slices ahead, with no registers to hold them.
DEVICE void end_slice() { __builtin_amdgcn_sched_barrier(0); }

/// Multiplies 32 of K, which is four pairs of 16-bit elements in each row.
DEVICE void multiply_pairs(auto& sums, const Words<4> (&b)[kLaneRows], const Words<4>& a) {
#pragma unroll
  for (int part = 0; part < kParts; ++part) multiply_part(sums, b[0], a, part);
}

}  // namespace gemmsmith::mma
