// Where `mma.sync` keeps the sums and the factors of an atom.
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

/// The rows of B and of A that meet in a lane's sum `i`.
DEVICE u32 n_in_atom(int i) { return warp_lane() / 4 + i / 2 * 8; }
DEVICE u32 m_in_atom(int i) { return warp_lane() % 4 * 2 + i % 2; }

/// A lane gives this many rows of B, 8 apart, and one of A. Of each, it gives a quarter of K.
constexpr int kLaneRows = 2;
DEVICE u32 factor_row() { return warp_lane() / 4; }
DEVICE u32 factor_quarter() { return warp_lane() % 4; }

/// Or else ptxas reads several slices ahead, with no registers to hold them.
DEVICE void end_slice() { __syncwarp(); }

/// Multiplies 32 of K, which is four pairs of 16-bit elements in each row.
DEVICE void multiply_pairs(auto& sums, const Words<4> (&b)[kLaneRows], const Words<4>& a) {
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    const u32 rows[] = {b[0].of[i], b[1].of[i], b[0].of[i + 1], b[1].of[i + 1]};
    multiply_atom(sums, rows, a.of + i);
  }
}

}  // namespace gemmsmith::mma
