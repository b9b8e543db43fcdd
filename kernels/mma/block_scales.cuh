// Block scales travel with their chunks, in whatever layout the caller holds them.
#pragma once

#include "mma/loader.cuh"

namespace gemmsmith::mma {

template <class Side>
DEVICE int scale_at(int chunk_at, int entry) {
  return chunk_at + kScalesAt + (Side::kFirstScale + entry) * 4;
}

template <class Side>
class ScaleLoader {
 public:
  static constexpr bool kAsync = kRunsAhead;

  DEVICE ScaleLoader(const Params& p, const Work& work) {
    const auto scales = locate<kId, const float>(p, work);
    stride_ = scales.column;
    chunks_ = ceil_div(work.k, 128);
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row =
          entry(pass) < kEntries ? row_of<kId>(p, work, first_row_of_entry<Side>(entry(pass))) : -1;
      rows_[pass] = row >= 0 ? scales.data + u32(row) / Side::kScaleRows * scales.row : nullptr;
    }
  }

  DEVICE void fetch(int step, int stage, int part = 0, int = 1) {
#pragma unroll
    for (int i = 0; part == 0 && i < kCopies; ++i) {
      const u32 chunk = chunk_index(step, i / kPasses);
      const float* row = rows_[i % kPasses];
      const bool exists = row != nullptr && chunk < chunks_;
      if constexpr (!kAsync) {
        held_[i] = load_or_zeros<1>(row + chunk * stride_, exists);
      } else if (entry(i % kPasses) < kEntries) {
        copy_async<4>(place(stage, i), row + chunk * stride_, exists);
      }
    }
  }

  DEVICE void land(int, int stage) const {
#pragma unroll
    for (int i = 0; !kAsync && i < kCopies; ++i) {
      if (entry(i % kPasses) < kEntries) *shared_at<Words<1>>(place(stage, i)) = held_[i];
    }
  }

 private:
  static constexpr TensorId kId = Side::kId == kA ? kScaleA : kScaleB;
  static constexpr int kEntries = Side::kRows / Side::kScaleSpan;
  static constexpr int kPasses = ceil_div(kEntries, kTeamThreads), kCopies = kOwnChunks * kPasses;

  static DEVICE u32 entry(int pass) { return pass * kTeamThreads + member(); }
  static DEVICE int place(int stage, int i) {
    return scale_at<Side>(chunk_at(stage, i / kPasses), entry(i % kPasses));
  }

  const float* rows_[kPasses];
  i64 stride_;
  u32 chunks_;
  Words<1> held_[kCopies] = {};
};

/// The scales of a thread's sums in one chunk, or in one group of it. Those that sums share are
/// read, and held, once.
class ChunkScales {
 public:
  static constexpr bool kAny = kBlockScaled || kGroups > 0;

  DEVICE void read(int chunk_at, int group) {
    for_each_sum([&](int n, int m, int i) INLINED {
      const int of_a = warp_m() + m * kAtomM + m_in_atom(i);
      const int of_b = group * B::kRows + scale_entry<B>(row_of_b(n, i));
      if (kBlockScaled) a_[m][i] = *shared_at<float>(scale_at<A>(chunk_at, of_a));
      if (kGroups > 0) b_[n][i] = *shared_at<float>(scale_at<B>(chunk_at, of_b));
    });
  }

  DEVICE float at(int n, int m, int i) const {
    return !kBlockScaled ? b_[n][i] : kGroups == 0 ? a_[m][i] : __fmul_rn(a_[m][i], b_[n][i]);
  }

 private:
  /// The first of the warp's rows that has the same scale.
  static DEVICE u32 row_of_b(int n, int i) {
    constexpr int kSpan = B::kScaleSpan * kFold;
    if constexpr (B::kScaleSpan == 1) return warp_n() + n * kAtomN + n_in_atom(i);
    return warp_n() + (kSpan % kWarpN == 0 ? 0 : n * kAtomN) + (B::kGated ? n_in_atom(i) & 8 : 0);
  }

  float a_[kAtomsM][4], b_[kAtomsN][4];
};

}  // namespace gemmsmith::mma
