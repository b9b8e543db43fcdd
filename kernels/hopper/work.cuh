// What only Hopper asks about a tile.
#pragma once

#include "gpu/work.cuh"
#include "hopper/ptx.cuh"

namespace gemmsmith::hopper {

constexpr int kHostMapRank = kAddressing == Addressing::single ? 2 : 4;

DEVICE Waiting waiting(const Params& p) { return kConvolves ? p.waiting : Waiting::before_loading; }

template <class Side>
constexpr bool kHostLocates = Side::kLoad == Load::host_map || Side::kLoad == Load::tiles;

/// Experts then find their tiles, and load their weights, before the previous kernel has ended.
constexpr bool kMayLookAhead = kRagged == Ragged::m_runs && kHostLocates<A> && kHostLocates<B>;
DEVICE bool looks_ahead(const Params& p) { return kMayLookAhead && p.only_a_is_new; }

/// With `kPicked`, the row of D that all of the block's tiles lie in.
DEVICE int picked_row(const Params& p) { return int(blockIdx.x / kCluster) / p.picks.clusters; }

/// In a host's map, a dimension that all products share has one element.
DEVICE Corner host_map_corner(const Params& p, TensorId id, const Work& work, int x, int y) {
  const int2 at = batch_position(p, work.product);
  return {x, y, p.tensors[id].inner ? at.x : 0, p.tensors[id].batch ? at.y : 0};
}

/// Spares the end of a tile the wait for the rows that it is scattered to.
DEVICE void prefetch_destination(const Params& p, const Work& work) {
  if (kScatter && int(threadIdx.x) < work.rows<A>()) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(p.scatter + work.origin[kA] + threadIdx.x));
  }
}

}  // namespace gemmsmith::hopper
