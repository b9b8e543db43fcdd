// Stores results straight from registers. It takes any type and any share of the quads, and has
// the least latency, which suits small tiles.
#pragma once

#include "hopper/epilogue.cuh"

namespace gemmsmith::hopper {

class Store {
 public:
  static DEVICE void prefetch_maps(const Params&) {}

  /// `result(place)` gives a value, and `owns(quad)` whether this block stores it.
  template <class Result, class Owns>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result,
                   Owns owns) {
    const auto d = locate<kD, Out>(p, work);
    const bool pairs_aligned = is_aligned(d.data, d.row * sizeof(Out), sizeof(Pair<Out>));
    const int rows = work.rows<A>(), columns = work.columns();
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
        const int row = self.m(first) < rows ? row_of<kD>(p, work, self.m(first)) : -1;
        Out* to = d.data + row * d.row + work.first_column() + self.n(first);
        const int room = row >= 0 ? columns - self.n(first) : 0;
        constexpr int kApart = kFoldsHalves ? 32 : kSwap ? 8 : 1;
        if (!kSwap && pairs_aligned && room > 1) {
          *reinterpret_cast<Pair<Out>*>(to) = pair;
        } else {
          if (room > 0) to[0] = pair.low;
          if (kResultHalves > 1 && room > kApart) to[kApart] = pair.high;
        }
      }
    });
  }

  DEVICE void advance(const Params&, const Consumer&) {}
  DEVICE void flush(const Params&, const Consumer&) {}
  DEVICE void finish(const Params&, const Consumer&) {}
};

}  // namespace gemmsmith::hopper
