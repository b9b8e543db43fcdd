// In a quantiser's or a norm's own kernel, each block is a team.
#pragma once

#include "gpu/basics.cuh"

namespace gemmsmith::pieces {

struct Team {
  static constexpr bool kAligned = false;

  /// The teams that share out the turns, and this one's place among them.
  static DEVICE u32 count() { return gridDim.x; }
  static DEVICE u32 index() { return blockIdx.x; }
  static DEVICE bool writes_sums() { return true; }

  static DEVICE u32 thread() { return threadIdx.x; }
  static DEVICE void sync() { __syncthreads(); }

  template <class T, int kSite>
  static DEVICE T& scratch() {
    __shared__ T value;
    return value;
  }
};

}  // namespace gemmsmith::pieces
