// In a product's kernel, the makers are the team. Those of each block take the one row alone.
#pragma once

#include "hopper/ring.cuh"

namespace gemmsmith::pieces {

struct Team {
  /// The launcher has seen that all rows are whole units.
  static constexpr bool kAligned = true;

  static DEVICE u32 count() { return 1; }
  static DEVICE u32 index() { return 0; }
  static DEVICE bool writes_sums() { return !gpu::kPicked && blockIdx.x == 0; }

  static DEVICE u32 thread() { return hopper::maker_thread(); }
  static DEVICE void sync() { sync_threads(hopper::kMakersBarrier, kThreads); }

  template <class T, int kSite>
  static DEVICE T& scratch() {
    static_assert(sizeof(T) <= hopper::kMakersSiteBytes && kSite < hopper::kMakersSites);
    return *shared_at<T>(hopper::kMakersScratchAt + kSite * hopper::kMakersSiteBytes);
  }
};

}  // namespace gemmsmith::pieces
