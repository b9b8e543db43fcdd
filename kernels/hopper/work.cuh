// What only Hopper asks about a tile.
#pragma once

#include "gpu/work.cuh"
#include "hopper/ptx.cuh"

namespace gemmsmith::hopper {

constexpr int kHostMapRank = kAddressing == Addressing::single ? 2 : 4;

DEVICE Waiting waiting(const Params& p) { return kConvolves ? p.waiting : Waiting::before_loading; }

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
