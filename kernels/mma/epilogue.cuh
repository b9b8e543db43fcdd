// Turns a tile's sums into results, and stores them. Each thread keeps to four columns, and
// walks down the rows.
#pragma once

#include "gpu/formula.cuh"
#include "mma/sums.cuh"

namespace gemmsmith::mma {

/// Row `m` of the tile, and column `j` of the thread's four. `up` tells a gated pair's sums apart.
struct Place {
  int m, j, up;
};

/// The row of the tile's B behind a column of D.
DEVICE u32 row_behind(u32 column, int up) {
  return B::kGated ? column / 8 * 16 + up * 8 + column % 8 : column;
}

/// A scale or an operand of the formula, for the four that start at the tile's column `first`.
template <TensorId kId, class T, Extent kExtent>
class Input {
 public:
  static constexpr bool kScalar = kExtent == Extent::scalar;

  DEVICE Input(const Params& p, const Work& work, int first)
      : matrix_(locate<kId, const T>(p, work)), first_(first) {
    if (kExtent != Extent::matrix && (kId == kBias || kAddressing == Addressing::records))
      matrix_.row = 1;
    if constexpr (kScalar) held_[0][0] = widen(*matrix_.data);
#pragma unroll
    for (int i = 0; kExtent == Extent::n && i < 4 * kFold; ++i) {
      const int j = first + i % 4, column = column_of(work, j);
      const bool of_b = kId == kScaleB && column >= 0;
      held_[i / 4][i % 4] = element(of_b ? row_of<kB>(p, work, row_behind(j, i / 4)) : column, 0);
    }
  }

  DEVICE float at(const Params& p, const Work& work, Place place) const {
    if constexpr (kScalar) return held_[0][0];
    if constexpr (kExtent == Extent::n) return held_[place.up][place.j];
    const int row = place.m < A::kRows ? row_of<kId>(p, work, place.m) : -1;
    return element(row, kExtent == Extent::matrix ? column_of(work, first_ + place.j) : 0);
  }

 private:
  DEVICE float element(int row, int column) const {
    return (row | column) >= 0 ? widen(matrix_.data[row * matrix_.row + column]) : 0;
  }

  Matrix<const T> matrix_;
  int first_;
  float held_[kFold][4];
};

/// Stores neighbours with one instruction.
template <int kCount>
DEVICE void store_run(Out* to, const Out* values) {
  struct alignas(kCount * sizeof(Out)) Run {
    Out of[kCount];
  } run;
#pragma unroll
  for (int j = 0; j < kCount; ++j) run.of[j] = values[j];
  *reinterpret_cast<Run*>(to) = run;
}

class MatrixDestination {
 public:
  /// Whether it is rows, and not columns, that lie side by side in memory.
  static constexpr bool kAlongRows = false;

  DEVICE MatrixDestination(const Params& p, const Work& work, int first)
      : d_(locate<kD, Out>(p, work)), room_(work.columns() - first) {
    d_.data += work.first_column() + first;
    whole_ = room_ >= 4 && is_aligned(d_.data, d_.row * sizeof(Out), sizeof(Four<Out>));
  }

  DEVICE void store(int row, const Four<Out>& four) const {
    Out* to = d_.data + u32(row) * d_.row;
    if (whole_) return store_run<4>(to, four.of);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j < room_) to[j] = four.of[j];
    }
  }

 private:
  Matrix<Out> d_;
  int room_;
  bool whole_;
};

/// Finds and stores the scale of 128 columns, which 32 lanes hold. Returns its reciprocal.
template <class T>
DEVICE float scale_block(const Params& p, const Work& work, int row, int first,
                         const auto& results) {
  float largest = 0;
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    if (first + j < work.columns()) largest = fmaxf(largest, fabsf(results[j]));
  }
  const float scale = scale_for<T>(largest_in_lanes<1, 16>(largest));
  if (lane() == 0 && row >= 0 && first < work.columns()) {
    const auto scales = locate<kScaleD, float>(p, work);
    scales.data[row * scales.row + (work.first_column() + first) / 128 * scales.column] = scale;
  }
  return __frcp_rn(scale);
}

template <class Scales, class Operands, class Destination>
class Epilogue;

template <class... Scales, class... Operands, class Destination>
class Epilogue<List<Scales...>, List<Operands...>, Destination> : Scales..., Operands... {
 public:
  DEVICE Epilogue(const Params& p, const Work& work, int first = first_column())
      : Scales(p, work, first)...,
        Operands(p, work, first)...,
        destination_(p, work, first),
        first_(first) {
    if constexpr (kReadsScale) inverse_ = __frcp_rn(*locate<kScaleD, const float>(p, work).data);
  }

  /// Several rows are computed before any is stored, so that their loads overlap.
  DEVICE void store(const Params& p, const Work& work) const {
#pragma unroll 1
    for (int top = 0; top < work.rows<A>(); top += kBatch * kDown) {
      Result results[kBatch][4];
      int rows[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int m = top + i * kDown + first_row();
        rows[i] = kDivides || m < A::kRows ? row_of<kD>(p, work, m) : -1;
        compute(p, work, m, results[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) store_row<Out>(p, work, rows[i], results[i]);
    }
  }

 private:
  static constexpr int kAcross = power_of_two_from(kTileColumns / 4), kDown = kThreads / kAcross;
  static constexpr int kBatch = lesser(ceil_div(A::kRows, kDown), sizeof...(Operands) > 3 ? 2 : 4);
  static constexpr bool kDivides = A::kRows % (kBatch * kDown) == 0;

  static DEVICE int first_column() {
    const u32 thread = afresh(threadIdx.x);
    return 4 * (Destination::kAlongRows ? thread / kDown : thread % kAcross);
  }
  static DEVICE int first_row() {
    return Destination::kAlongRows ? threadIdx.x % kDown : threadIdx.x / kAcross;
  }

  DEVICE void compute(const Params& p, const Work& work, int m, Result (&results)[4]) const {
    Four<Sum> sums[kFold];
#pragma unroll
    for (int up = 0; up < kFold; ++up) {
      sums[up] =
          total(kDivides ? m : min(m, A::kRows - 1), row_behind(min(first_, kTileColumns - 4), up));
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const auto product = [&](int up) INLINED {
        return scaled<(Scales::kScalar && ...)>(sums[up].of[j], Scales::at(p, work, {m, j, up})...);
      };
      results[j] = apply_formula(p, product, Operands::at(p, work, {m, j, 0})...);
    }
  }

  template <class T>
  DEVICE void store_row(const Params& p, const Work& work, int row, Result (&results)[4]) const {
    float inverse = inverse_;
    if constexpr (kWritesScales && sizeof(T) == 1)
      inverse = scale_block<T>(p, work, row, first_, results);
#pragma unroll
    for (int j = 0; (kReadsScale || kWritesScales) && j < 4; ++j) {
      results[j] = __fmul_rn(results[j], inverse);
    }
    const Pair<T> low = narrow<T>(results[0], results[1]), high = narrow<T>(results[2], results[3]);
    if (row >= 0) destination_.store(row, {low.low, low.high, high.low, high.high});
  }

  Destination destination_;
  int first_;
  float inverse_ = 1;
};

}  // namespace gemmsmith::mma
