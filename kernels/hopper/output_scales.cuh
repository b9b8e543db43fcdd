// Divides results by the scales of an FP8 D. Each kind has
//     start_tile(p, work)
//     apply(p, work, self, result, owns)    returns what gives a place's result, divided
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

struct Unscaled {
  DEVICE void start_tile(const Params&, const Work&) {}
  DEVICE auto apply(const Params&, const Work&, const Consumer&, auto result, auto) {
    return result;
  }
};

class GivenScale {
 public:
  DEVICE void start_tile(const Params& p, const Work& work) {
    scale_ = *locate<kScaleD, const float>(p, work).data;
  }
  DEVICE auto apply(const Params&, const Work&, const Consumer&, auto result, auto) {
    return [=, inverse = __frcp_rn(scale_)](Place at) { return __fmul_rn(result(at), inverse); };
  }

 private:
  float scale_;
};

/// Finds and stores a scale for each 128 columns of a row. A tile has whole blocks of them.
template <class T>
class BlockScales {
 public:
  DEVICE void start_tile(const Params&, const Work&) {}

  DEVICE auto apply(const Params& p, const Work& work, const Consumer& self, auto result,
                    auto owns) {
    if constexpr (kSwap) {
      across_warps(p, work, self, result, owns);
    } else {
      within_warp(p, work, self, result);
    }
    return [this, &self](Place at) {
      pin(value(at));  // Or else all are divided at once, with no registers to hold them.
      const int block = kSwap ? self.warp / kWarps : at.quad / 16;
      return __fmul_rn(value(at), kSwap ? shared_inverses()[block * A::kRows + self.m(at)]
                                        : inverses_[at.slab][block][at.half]);
    };
  }

 private:
  static constexpr int kBlocks = ceil_div(kTileColumns, 128), kWarps = kConsumerWarps / kBlocks;

  static DEVICE float* shared_maxima() { return shared_at<float>(kMaximaAt); }
  static DEVICE float* shared_inverses() { return shared_maxima() + kConsumerWarps * A::kRows; }

  DEVICE float& value(Place at) { return values_[at.slab][at.index()]; }

  /// Keeps a result, and returns the larger of its magnitude and `largest`.
  DEVICE float take(const Work& work, const Consumer& self, auto result, Place at, float largest) {
    value(at) = result(at);
    return self.n(at) < work.columns() ? fmaxf(largest, fabsf(value(at))) : largest;
  }

  /// Returns the scale's reciprocal.
  static DEVICE float store_scale(const Params& p, const Work& work, int m, int block,
                                  float largest, bool stores) {
    const float scale = scale_for<T>(largest);
    const auto scales = locate<kScaleD, float>(p, work);
    const int row = stores && m < A::kRows ? row_of<kScaleD>(p, work, m) : -1;
    if (row >= 0 && block * 128 < work.columns()) {
      scales.data[row * scales.row + (work.first_column() / 128 + block) * scales.column] = scale;
    }
    return __frcp_rn(scale);
  }

  /// Unswapped, a row lies in four neighbouring lanes.
  DEVICE void within_warp(const Params& p, const Work& work, const Consumer& self, auto result) {
    unrolled<2 * kSlabs * kBlocks>([&](int run) INLINED {
      const int half = run % 2, block = run / 2 % kBlocks, slab = run / 2 / kBlocks;
      const auto place = [&](int i) { return Place{slab, block * 16 + i / 2, half, i % 2}; };
      float largest = 0;
      unrolled<32>([&](int i) INLINED { largest = take(work, self, result, place(i), largest); });
      inverses_[slab][block][half] = store_scale(p, work, self.left(slab, half), block,
                                                 largest_in_lanes<1, 2>(largest), lane() % 4 == 0);
    });
  }

  /// Swapped, each warp has a part of every row. Their maxima meet in shared memory, where one
  /// thread for each row and block turns them into a reciprocal.
  DEVICE void across_warps(const Params& p, const Work& work, const Consumer& self, auto result,
                           auto owns) {
    constexpr int kParts = kResultSlabs * kResultHalves;
    float* maxima = shared_maxima();
    const auto place = [](int row, int part) {
      return Place{part / 2, row / 2, part % 2, row % 2};
    };
    unrolled<2 * kQuads>([&](int row) INLINED {
      float largest = 0;
#pragma unroll
      for (int i = 0; i < kParts; ++i) largest = take(work, self, result, place(row, i), largest);
      largest = largest_in_lanes<4, 16>(largest);
      if (lane() < 4) maxima[self.warp * A::kRows + self.m(place(row, 0))] = largest;
    });
    self.sync_all_groups();
#pragma unroll 1
    for (int i = threadIdx.x; i < kBlocks * A::kRows; i += 32 * kConsumerWarps) {
      const int block = i / A::kRows, m = i % A::kRows;
      float largest = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        largest = fmaxf(largest, maxima[(block * kWarps + warp) * A::kRows + m]);
      }
      shared_inverses()[i] = store_scale(p, work, m, block, largest, owns(m / 8));
    }
    self.sync_all_groups();
  }

  float values_[kResultSlabs][4 * kResultQuads];
  float inverses_[kSlabs][kBlocks][2];
};

}  // namespace gemmsmith::hopper
