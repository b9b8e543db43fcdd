// The registers that packed weights take of a consumer, and how many of them are loaded early.
#pragma once

#include "plan/hopper/spec.h"

namespace gemmsmith::hopper {

/// The elements of K in one word of 4-bit codes, over the four lanes of a row.
constexpr int kShortestRun = 32;

/// Two rows of a tile and of the next, and what it takes to decode them.
int held_of_tiles(const Matmul& problem, const KernelSpec& spec);
/// The same with `mma.sync`, where that includes what is decoded.
int held_by_warps(const Matmul& problem, const KernelSpec& spec);

/// Sets the length of a run and how many are in flight, to fit in `room` if any do.
void choose_runs(int room, KernelSpec& spec);
/// Their decoded words, and their groups' sums.
int held_by_runs(const KernelSpec& spec);
int saved_by_shortest_runs(const KernelSpec& spec);

/// What a block loads while the previous kernel drains.
int early_packed_bytes(const KernelSpec& spec);

}  // namespace gemmsmith::hopper
