// Stores results of 16 bits from registers, in whole sectors of 32 bytes. That takes L2 a fraction
// of the time that parts of sectors do.
#pragma once

#include "hopper/store.cuh"

namespace gemmsmith::hopper {

static_assert(sizeof(Out) == 2 && !B::kGated && !kScatter && (kSwap || kSplitDeal == 2));

/// A strip is a warp's results in 8 rows of D by 16 columns: a quad if swapped, or else a half of
/// two. A thread has two words of it, each with two results.
DEVICE Place place_in_strip(int strip, int word, int next) {
  const int slab = strip % kSlabs, nth = strip / kSlabs;
  return kSwap ? Place{slab, nth, word, next} : Place{slab, nth / 2 * 2 + word, nth % 2, next};
}

/// Trades a thread's words of a strip for four results in a row.
DEVICE uint2 line_up(u32 low, u32 high) {
  if constexpr (kSwap) low = transposed(low), high = transposed(high);
  const bool odd = lane() % 2;
  const u32 other = __shfl_xor_sync(kAllLanes, odd ? low : high, 1);
  return {odd ? other : low, odd ? high : other};
}

class Store : public StoreBase {
 public:
  template <class Result, class Owns>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result,
                   Owns owns) {
    const auto d = locate<kD, Out>(p, work);
    const int left = self.slab_row(0) + self.warp % 4 * 16;
    const int row = (kSwap ? 0 : left) + lane() / 4;
    const int column = (kSwap ? left : 0) + lane() % 2 * 8 + lane() % 4 / 2 * 4;
    Out* first = d.data + (work.origin[kA] + row) * d.row + work.first_column() + column;
    fetch_now(first);
    const int rows = afresh(work.rows<A>() - row), columns = afresh(work.columns() - column);
    const bool aligned = is_aligned(first, d.row * sizeof(Out), sizeof(uint2));
    unrolled<kSlabs * kQuads>([&](int strip) INLINED {
      const Place corner = place_in_strip(strip, 0, 0);
      if (!owns(corner.slab * kQuads + corner.quad)) return;
      const auto word = [&](int i) INLINED {
        return pack<Out>(result(place_in_strip(strip, i, 0)), result(place_in_strip(strip, i, 1)));
      };
      const uint2 four = line_up(word(0), word(1));
      const auto [m, n] = distance_to(corner);
      store(first + m * d.row + n, four, m < rows ? columns - n : 0, aligned);
    });
    __syncwarp();  // Or else ptxas takes the next main loop for divergent.
  }

 private:
  /// Stores as many of the four results as there is `room` for.
  static DEVICE void store(Out* to, uint2 four, int room, bool aligned) {
    __builtin_assume(__isGlobal(to));
    if (aligned && room >= 4) {
      *reinterpret_cast<uint2*>(to) = four;
      return;
    }
#pragma unroll 1
    for (int i = 0; i < min(room, 4); ++i) to[i] = {u16((i < 2 ? four.x : four.y) >> i % 2 * 16)};
  }
};

}  // namespace gemmsmith::hopper
