// What quantisers and norms share. The matrix is cut into pieces, and some threads hold one in
// their registers while they find its sums and its scale, so that memory is read once.
//
// The emitter gives In, Out, kK, kOneScale, kBlockScales, kGivenScale, kPowerOfTwo, and the shape
// of a piece: kRows rows, each taken by kAcross threads in kRounds rounds. A piece has kHolders
// threads of kUnits units each. A run of kRun threads holds columns that follow each other.
// It also chooses the `Team`, the kThreads threads that take each turn together.
#pragma once

#include "gpu/elements.cuh"
#include "gpu/piece_params.h"

namespace gemmsmith::pieces {

constexpr int kPiecesAtOnce = kThreads / kHolders, kDown = kHolders / kAcross;
constexpr int kUnitsAcross = kUnits * kDown / kRows, kRoundColumns = kAcross * kUnitsAcross * kUnit;
constexpr int kPiecesAcross = ceil_div(kK, kRounds*kRoundColumns), kBlockColumns = 128;
/// A run's units along a row, and the threads that a scale has in common.
constexpr int kRunUnits = kRun * kUnitsAcross, kSharers = kRun * kDown;

/// Held as words, since elements would take a register each.
template <class T>
struct alignas(sizeof(T) == 1 ? 8 : 16) Unit {
  static constexpr int kPerWord = 4 / sizeof(T), kWords = kUnit / kPerWord;

  /// `value(j)` gives element j in FP32.
  static DEVICE Unit rounded(const auto& value) {
    Unit unit;
#pragma unroll
    for (int j = 0; j < kUnit; j += kPerWord) {
      u32& word = unit.words[j / kPerWord];
      if constexpr (kPerWord == 1) {
        word = to_bits(value(j));
      } else {
        word = pack<T>(value(j), value(j + 1));
        if (kPerWord == 4) word = __byte_perm(word, pack<T>(value(j + 2), value(j + 3)), 0x5410);
      }
    }
    return unit;
  }

  /// These two take any alignment, and touch only the first `count` elements.
  static DEVICE Unit gather(const T* from, int count) {
    Unit unit{};
#pragma unroll
    for (int j = 0; j < kUnit; ++j) {
      if (j < count) unit.words[j / kPerWord] |= to_bits(from[j]) << shift(j);
    }
    return unit;
  }
  DEVICE void scatter(T* to, int count) const {
#pragma unroll
    for (int j = 0; j < kUnit; ++j) {
      if constexpr (kPerWord == 1) {
        if (j < count) to[j] = __uint_as_float(words[j]);
      } else {
        if (j < count) to[j].bits = words[j / kPerWord] >> shift(j);
      }
    }
  }

  /// Whether each unit of `x` can be moved as a whole.
  static DEVICE bool suits(const Rows& x) {
    return Team::kAligned ||
           (kK % kUnit == 0 && is_aligned(x.data, x.stride * sizeof(T), alignof(Unit)));
  }
  static DEVICE int shift(int j) { return j % kPerWord * 8 * sizeof(T); }
  DEVICE float operator[](int j) const { return element_of<T>(words, j); }

  u32 words[kWords];
};

/// A thread's share of a piece. Threads past the last piece have empty ones, as their lanes are
/// needed.
class Piece {
 public:
  DEVICE Piece(const PieceParams& p, i64 turn) : p_(p) {
    const u64 index = turn * kPiecesAtOnce + Team::thread() / kHolders;
    down_ = index / kPiecesAcross;
    across_ = index % kPiecesAcross;
  }

  DEVICE void start_round(int round) { round_ = round; }

  /// What lies past the matrix's edge loads as zeros. `whole` is what `Unit::suits` says.
  template <class T>
  DEVICE void load(Unit<T> (&units)[kUnits], const Rows& from, bool whole) const {
    if (whole) {
#pragma unroll
      for (int i = 0; i < kUnits; ++i) {
        units[i] = room(i) > 0 ? *reinterpret_cast<const Unit<T>*>(at<T>(from, i)) : Unit<T>{};
      }
    } else {
#pragma unroll
      for (int i = 0; i < kUnits; ++i) units[i] = Unit<T>::gather(at<T>(from, i), room(i));
    }
  }

  template <class T>
  DEVICE void store(int i, const Unit<T>& unit, const Rows& to, bool whole) const {
    if (!whole) {
      unit.scatter(at<T>(to, i), room(i));
    } else if (room(i) > 0) {
      *reinterpret_cast<Unit<T>*>(at<T>(to, i)) = unit;
    }
  }

  /// That of the thread's row, or of its block in this round.
  DEVICE void store_scale(float scale) const {
    if (member() % kSharers != 0 || (kBlockScales ? room(0) <= 0 : !has_row(0))) return;
    const int block = kBlockScales ? column(0) / kBlockColumns : 0;
    p_.scale[down_ * p_.scale_row + block * p_.scale_column] = scale;
  }

  DEVICE bool has_row(int i) const { return kPiecesAtOnce * kRows == 1 || row(i) < p_.m; }
  /// The elements from a unit's first to the end of its row.
  DEVICE int room(int i) const { return has_row(i) ? kK - column(i) : 0; }

 private:
  static DEVICE int member() { return Team::thread() % kHolders; }
  DEVICE int row(int i) const {
    return down_ * kRows + member() / kAcross + i / kUnitsAcross * kDown;
  }
  DEVICE int column(int i) const {
    return (across_ * kRounds + round_) * kRoundColumns +
           (member() % kAcross / kRun * kRunUnits + i % kUnitsAcross * kRun + member() % kRun) *
               kUnit;
  }
  template <class T>
  DEVICE T* at(const Rows& x, int i) const {
    return static_cast<T*>(x.data) + row(i) * x.stride + column(i);
  }

  const PieceParams& p_;
  int down_, across_, round_ = 0;
};

struct Total {
  DEVICE void take(float x) { value += x; }
  float value = 0;
};

/// Of magnitudes.
struct Largest {
  DEVICE void take(float x) { value = larger_magnitude(value, x); }
  float value = 0;
};

/// Gives each `Total` and `Largest` the same value throughout a run of `kCount` threads. Past a
/// warp, that run is the whole team, and it takes one barrier. Each `kSite` has shared memory of
/// its own, and a team that comes to one `again` takes a second barrier.
template <int kCount, int kSite = 0>
DEVICE void combine_threads(bool again, auto&... folds) {
#pragma unroll
  for (int bit = 1; bit < (kCount < 32 ? kCount : 32); bit *= 2) {
    (folds.take(from_other_lane(folds.value, bit)), ...);
  }
  if constexpr (kCount > 32) {
    struct alignas(16) OfWarps {
      float values[kCount / 32][sizeof...(folds)];
    };
    OfWarps& of_warps = Team::scratch<OfWarps, kSite>();
    if (again) Team::sync();
    float* own = of_warps.values[Team::thread() / 32];
    if (lane() == 0) ((*own++ = folds.value), ...);
    Team::sync();
    const float* next = of_warps.values[0];
    ((folds.value = *next++), ...);
#pragma unroll
    for (int warp = 1; warp < kCount / 32; ++warp) {
      next = of_warps.values[warp];
      (folds.take(*next++), ...);
    }
  }
}

template <int kCount>
DEVICE float largest_in_threads(float value, bool again = false) {
  Largest largest{value};
  combine_threads<kCount>(again, largest);
  return largest.value;
}

template <class T>
DEVICE float computed_scale(float largest) {
  constexpr u32 kMantissa = (1 << 23) - 1;
  const float scale = scale_for<T>(largest);
  if (!kPowerOfTwo || scale != scale) return scale;
  return __uint_as_float((to_bits(scale) + kMantissa) & ~kMantissa);
}

/// The first of two kernels for a tensor's scale. `largest_of(turn, so_far)` covers a thread's
/// share of one turn. It goes backwards, which leaves in L2 what the second reads first.
DEVICE void measure_tensor(const PieceParams& p, const auto& largest_of) {
  float largest = 0;
#pragma unroll 1
  for (i64 turn = p.turns - 1 - blockIdx.x; turn >= 0; turn -= gridDim.x) {
    largest = largest_of(turn, largest);
  }
  largest = largest_in_threads<kThreads>(largest);
  if (threadIdx.x == 0) p.maxima[blockIdx.x] = largest;
}

template <class T>
DEVICE float tensor_scale(const PieceParams& p) {
  if constexpr (kGivenScale) return *p.scale;
  Largest largest;
  for (int i = threadIdx.x; i < p.maxima_count; i += kThreads) largest.take(p.maxima[i]);
  const float scale = computed_scale<T>(largest_in_threads<kThreads>(largest.value));
  if (blockIdx.x == 0 && threadIdx.x == 0) *p.scale = scale;
  return scale;
}

}  // namespace gemmsmith::pieces
