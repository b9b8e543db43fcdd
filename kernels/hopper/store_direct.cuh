// Stores results straight from registers. It takes any type and any share of the quads, and has
// the least latency, which suits small tiles.
#pragma once

#include "hopper/store.cuh"

namespace gemmsmith::hopper {

class Store : public StoreBase {
 public:
  DEVICE void start_tile(const Params& p, const Work& work, const Consumer& self) {
    if constexpr (kAimsEarly) aim(p, work, self);
  }

  template <class Result, class Owns>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result,
                   Owns owns) {
    if constexpr (!kAimsEarly) aim(p, work, self);
    Out* data = static_cast<Out*>(__cvta_global_to_generic(first_));
    const bool pairs_aligned = is_aligned(data, stride_ * sizeof(Out), sizeof(Pair<Out>));
    unrolled<kResultSlabs * kResultQuads>([&](int turn) INLINED {
      // Slabs take turns, so that the addresses that they have in common do not pile up.
      const int slab = turn % kResultSlabs, quad = turn / kResultSlabs;
      if (!owns(slab * kQuads + quad)) return;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        // Two results in one row of D: neighbours, or halves when swapped.
        const Place first{slab, quad, kSwap ? 0 : i, kSwap ? i : 0};
        const Place second{slab, quad, kSwap ? kResultHalves - 1 : i, kSwap ? i : 1};
        const Pair<Out> pair = narrow<Out>(result(first), result(second));
        const auto [m, n] = distance_to(first);
        const int row = m >= rows_ ? -1 : kScatter ? row_of<kD>(p, work, self.m(first)) : m;
        Out* to = data + (kScatter ? row : m) * stride_ + n;
        const int room = row >= 0 ? columns_ - n : 0;
        constexpr int kApart = kFoldsHalves ? 32 : kSwap ? 8 : 1;
        if (!kSwap && pairs_aligned && room > 1) {
          *reinterpret_cast<Pair<Out>*>(to) = pair;
        } else {
          if (room > 0) to[0] = pair.low;
          if (kResultHalves > 1 && room > kApart) to[kApart] = pair.high;
        }
      }
    });
    // Or else ptxas takes the scheduler's shuffles, and so the whole main loop, for divergent.
    if constexpr (Scheduler::kReadsMemory) __syncwarp();
  }

 private:
  /// A small tile has the registers to work out its addresses while its first stage is on its way.
  static constexpr bool kAimsEarly = kSlabs * kQuads <= 16;

  DEVICE void aim(const Params& p, const Work& work, const Consumer& self) {
    const auto d = locate<kD, Out>(p, work);
    const int m = self.m({}), n = self.n({});
    const i64 row = kScatter ? 0 : work.origin[kA] + m;
    first_ = __cvta_generic_to_global(d.data + row * d.row + work.first_column() + n);
    stride_ = d.row;
    rows_ = afresh(work.rows<A>() - m);
    columns_ = afresh(work.columns() - n);
    fetch_now(first_);
  }

  /// Where the thread's first result goes, and how much of the tile exists from there on. Given a
  /// base and an offset instead, ptxas works out the base again for every store.
  u64 first_ = 0;
  i64 stride_ = 0;
  int rows_ = 0, columns_ = 0;
};

}  // namespace gemmsmith::hopper
