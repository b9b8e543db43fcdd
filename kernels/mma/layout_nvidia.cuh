// Where `mma.sync` keeps the sums of an atom.
#pragma once

#include "mma/team.cuh"

namespace gemmsmith::mma {

/// The rows of B and of A that meet in a lane's sum `i`.
DEVICE u32 n_in_atom(int i) { return warp_lane() / 4 + i / 2 * 8; }
DEVICE u32 m_in_atom(int i) { return warp_lane() % 4 * 2 + i % 2; }

}  // namespace gemmsmith::mma
