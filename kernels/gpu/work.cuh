// One tile of one product, and where its operands lie.
#pragma once

#include "gpu/basics.cuh"
#include "gpu/params.h"

namespace gemmsmith::gpu {

/// A box is 128 bytes of each row of a tile. A chunk has `kBoxes` of them, side by side along K.
template <class Side>
constexpr int kBoxElements = 128 * 8 / Side::kBits;
static_assert(A::kBoxes * kBoxElements<A> == kChunkElements &&
              B::kBoxes == ceil_div(kChunkElements, kBoxElements<B>));

constexpr int kMulticast = A::kSharers * B::kSharers;
constexpr int kCluster = kMulticast * kSplit;
constexpr bool kElastic = A::kFewestRows < A::kRows;
/// The rows of B that make one column of D, and the columns of a tile.
constexpr int kFold = B::kGated ? 2 : 1, kTileColumns = B::kRows / kFold;

/// A cluster is `kSplit` multicast groups, each of `kMulticast` blocks that share their loads.
DEVICE int multicast_rank() { return blockIdx.x % kMulticast; }
DEVICE int split_rank() { return blockIdx.x / kMulticast % kSplit; }

DEVICE int operator/(int n, const Divisor& by) {
  return (n + __umulhi(n, by.multiplier)) >> by.shift;
}
DEVICE int value_of(const Divisor& divisor) { return divisor.value; }
DEVICE int value_of(int divisor) { return divisor; }

/// Like all that is carried round a loop, it starts with a value: ptxas 13.0 takes a register with
/// only one assignment to be the same in every round.
struct Work {
  int product = 0;
  /// The tile's first row of A and of B, and the row at which the product ends.
  int origin[2] = {}, end[2] = {};
  int k = 0;
  /// The rows of A that are multiplied. An elastic tile's `end` lies no further than that.
  int height = A::kRows;

  /// `tile` counts in multicast groups.
  DEVICE void place(int2 tile, int first_row, int rows = A::kRows) {
    height = rows;
    origin[kA] = first_row + (tile.x * B::kSharers + multicast_rank() % B::kSharers) * height;
    if (kElastic) end[kA] = min(end[kA], origin[kA] + height);
    origin[kB] = (tile.y * A::kSharers + multicast_rank() % A::kSharers) * B::kRows;
  }

  /// This block's share of K. With K = 0 there is still one step, over zeros.
  DEVICE int first_step() const { return steps_before(split_rank()); }
  DEVICE int steps() const { return steps_before(split_rank() + 1) - first_step(); }

  /// The tile's rows of A or B that exist. It is negative for a tile past the product's end.
  template <class Side>
  DEVICE int rows() const {
    return min(Side::kRows, end[Side::kId] - origin[Side::kId]);
  }
  /// The same for the columns of D.
  DEVICE int first_column() const { return origin[kB] / kFold; }
  DEVICE int columns() const { return rows<B>() / kFold; }

 private:
  DEVICE int steps_before(int rank) const {
    constexpr u32 kStep = kChunks * kChunkElements;
    return (max(k, 1) + kStep - 1) / kStep * rank / kSplit;
  }
};

/// Walks down each band of `band` rows of tiles, column by column, so that the tiles in flight
/// share their operands in L2. Every other band goes backwards, over what is still there.
template <class By>
DEVICE int2 tile_at(int index, int tiles_m, int tiles_n, By band_tiles, By band, By last_band) {
  const int which = index / band_tiles, rest = index - which * value_of(band_tiles);
  const int top = which * value_of(band);
  const By height = top + value_of(band) <= tiles_m ? band : last_band;
  const int column = rest / height;
  return {top + rest - column * value_of(height), which % 2 ? tiles_n - 1 - column : column};
}

/// The product's place along the inner and the outer batch dimension.
DEVICE int2 batch_position(const Params& p, int product) {
  if constexpr (kAddressing == Addressing::single) return {0, 0};
  if constexpr (!kInnerBatched) return {0, product};
  const int outer = product / p.inner_batch;
  return {product - outer * p.inner_batch.value, outer};
}

template <class T>
struct Matrix {
  T* data;
  i64 row, column;
};

/// A group gives one stride for each of its matrices, or none. Its scales have no gaps.
template <TensorId kId, class T>
DEVICE Matrix<T> locate_in_group(const GroupRecord& group, const Work& work) {
  T* data = static_cast<T*>(const_cast<void*>(group.data[kId]));
  constexpr bool kOfA = kId == kA || kId == kScaleA;
  const int rows = work.end[kOfA ? kA : kB];
  if constexpr (kId == kA || kId == kB) {
    const i64 stride = group.stride[kId];
    if (kOfA ? A::kTransposed : B::kTransposed) return {data, 1, stride ? stride : rows};
    return {data, stride ? stride : work.k, 1};
  } else if constexpr (kId == kC || kId == kD) {
    return {data, group.stride[kId] ? group.stride[kId] : work.end[kB] / kFold, 1};
  } else if constexpr (kId != kBias && kBlockScaled) {
    if (kOfA ? A::kScaleTransposed : B::kScaleTransposed) {
      return {data, 1, ceil_div(rows, kOfA ? A::kScaleRows : B::kScaleRows)};
    }
    return {data, ceil_div(work.k, 128), 1};
  } else {
    return {data, 1, 1};
  }
}

/// What a group has no place for comes from an array of addresses, and has no gaps.
template <TensorId kId, class T>
DEVICE Matrix<T> locate_beside_group(const Tensor& tensor, const Work& work) {
  T* data = static_cast<T* const*>(tensor.data)[work.product];
  const int columns = work.end[kB] / kFold;
  if constexpr (kId != kScaleD) return {data, columns, 1};
  if constexpr (kScaleDTransposed) return {data, 1, work.end[kA]};
  return {data, ceil_div(columns, 128), 1};
}

template <TensorId kId, class T>
DEVICE Matrix<T> locate(const Params& p, const Work& work) {
  const Tensor& tensor = p.tensors[kId];
  if constexpr (kAddressing == Addressing::records && kId > kBias) {
    return locate_beside_group<kId, T>(tensor, work);
  } else if constexpr (kAddressing == Addressing::records) {
    return locate_in_group<kId, T>(p.groups[work.product], work);
  } else if constexpr (kAddressing == Addressing::pointers) {
    return {static_cast<T* const*>(tensor.data)[work.product], tensor.row, tensor.column};
  } else {
    const int2 at = batch_position(p, work.product);
    T* first = static_cast<T*>(const_cast<void*>(tensor.data));
    return {first + at.x * tensor.inner + at.y * tensor.batch, tensor.row, tensor.column};
  }
}

/// The column of D that is column `j` of the tile, or -1 if there is none.
DEVICE int column_of(const Work& work, int j) {
  return j < work.columns() ? work.first_column() + j : -1;
}

/// The row of an operand that holds row `i` of the tile's A or B, or -1 if there is none.
/// A gated tile has runs of 8 gates and of their 8 ups by turns.
template <TensorId kId>
DEVICE int row_of(const Params& p, const Work& work, int i) {
  constexpr TensorId kAxis = kId == kB || kId == kScaleB ? kB : kA;
  if constexpr (kAxis == kB && B::kGated) {
    const int column = column_of(work, u32(i) / 16 * 8 + u32(i) % 8), up = u32(i) / 8 % 2;
    if (column < 0) return -1;
    return kGating == Gating::halves ? up * (work.end[kB] / 2) + column : 2 * column + up;
  }
  const int row = work.origin[kAxis] + i;
  if (row >= work.end[kAxis]) return -1;
  const auto look_up = [&](const int* index, u32 rows) {
    return u32(index[row]) < rows ? index[row] : -1;
  };
  constexpr bool kOfA = kId == kA || kId == kScaleA;
  if constexpr (kGather && kOfA) return look_up(p.gather, p.gather_rows);
  if constexpr (kScatter && kAxis == kA && !kOfA) return look_up(p.scatter, p.scatter_rows);
  return row;
}

/// Block scales have an entry for each `kScaleSpan` rows of a tile, where gates and ups count
/// apart.
template <class Side>
constexpr bool kPairsEntries = Side::kGated&& Side::kScaleSpan > 1;

template <class Side>
DEVICE int scale_entry(int row) {
  return kPairsEntries<Side> ? row / (2 * Side::kScaleSpan) * 2 + row / 8 % 2
                             : row / Side::kScaleSpan;
}
template <class Side>
DEVICE int first_row_of_entry(int entry) {
  return kPairsEntries<Side> ? entry / 2 * 2 * Side::kScaleSpan + entry % 2 * 8
                             : entry * Side::kScaleSpan;
}

}  // namespace gemmsmith::gpu
