// How a block's threads divide a tile.
//
// A block has `kTeams` teams, each of which loads and multiplies its own chunks of every step. A
// team's warps lie over the tile in a grid. The matrix instruction multiplies one atom: 16 rows of
// B by `kAtomM` rows of A, which leaves 4 sums in each lane.
#pragma once

#include "gpu/work.cuh"

namespace gemmsmith::mma {

using namespace gpu;

/// It is B's too, unless that is packed.
using Element = A::Element;
constexpr int kElementBytes = sizeof(Element);

constexpr int kTeamWarps = kWarpsM * kWarpsN, kTeamThreads = kTeamWarps * kWarpLanes;
constexpr int kThreads = kTeams * kTeamThreads, kOwnChunks = kChunks / kTeams;

constexpr int kAtomN = 16, kAtomM = kWarpLanes / 4;
/// A warp's share.
constexpr int kWarpM = A::kRows / kWarpsM, kWarpN = B::kRows / kWarpsN;
constexpr int kAtomsM = kWarpM / kAtomM, kAtomsN = kWarpN / kAtomN;

template <class T>
using Atoms = T[kAtomsN][kAtomsM][4];

DEVICE u32 team() { return kTeams > 1 ? threadIdx.x / kTeamThreads : 0; }
DEVICE u32 member() { return threadIdx.x % kTeamThreads; }
DEVICE u32 warp_lane() { return threadIdx.x % kWarpLanes; }

/// The warp's first row of A and of B.
DEVICE u32 warp_m() { return threadIdx.x / kWarpLanes % kWarpsM * kWarpM; }
DEVICE u32 warp_n() { return threadIdx.x / kWarpLanes / kWarpsM % kWarpsN * kWarpN; }

/// A stage is known by its offset in shared memory.
constexpr int kStageBytes = kChunks * kChunkBytes;

/// One of the team's chunks: its number along K, and its offset in shared memory.
DEVICE u32 chunk_index(u32 step, int own) { return step * kChunks + team() * kOwnChunks + own; }
DEVICE int chunk_at(int stage, int own) { return stage + chunk_index(0, own) * kChunkBytes; }

/// Where a chunk keeps one `Side::Element` of a row of A or B.
template <class Side>
DEVICE int address_in_chunk(int chunk_at, u32 row, u32 k) {
  u32 byte = k * u32{sizeof(typename Side::Element)};
  if constexpr (Side::kBoxes > 1) chunk_at += byte / 128 * Side::kRows * 128, byte %= 128;
  return chunk_at + Side::kAt + swizzled(row, byte / 16) + byte % 16;
}

__host__ __device__ constexpr int power_of_two_from(int n) {
  return n > 1 ? 2 * power_of_two_from((n + 1) / 2) : 1;
}
__host__ __device__ constexpr int lesser(int x, int y) { return x < y ? x : y; }

/// Calls `visit(n, m, i)` for each of a thread's sums.
DEVICE void for_each_sum(auto visit) {
#pragma unroll
  for (int sum = 0; sum < kAtomsN * kAtomsM * 4; ++sum) {
    visit(sum / 4 / kAtomsM, sum / 4 % kAtomsM, sum % 4);
  }
}

}  // namespace gemmsmith::mma
