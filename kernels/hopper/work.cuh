// One tile of one product, and where its operands lie.
#pragma once

#include "hopper/ptx.cuh"
#include "hopper/vocabulary.h"

namespace gemmsmith::hopper {

constexpr int kChunkElements = 128 / kElementBytes;
constexpr int kMulticast = A::kSharers * B::kSharers;
constexpr int kCluster = kMulticast * kSplit;

/// A cluster is `kSplit` teams of `kMulticast` blocks. A team shares its loads.
DEVICE int team_rank() { return blockIdx.x % kMulticast; }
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

  /// `tile` counts in teams.
  DEVICE void place(int2 tile, int first_row) {
    origin[kA] = first_row + (tile.x * B::kSharers + team_rank() % B::kSharers) * A::kRows;
    origin[kB] = (tile.y * A::kSharers + team_rank() % A::kSharers) * B::kRows;
  }

  /// This block's share of K. With K = 0 there is still one step, over zeros.
  DEVICE int first_step() const { return steps_before(split_rank()); }
  DEVICE int steps() const { return steps_before(split_rank() + 1) - first_step(); }

  /// The tile's rows of A or B that exist. It is negative for a tile past the product's end.
  template <class Side>
  DEVICE int rows() const {
    return min(Side::kRows, end[Side::kId] - origin[Side::kId]);
  }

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
  if constexpr (kForm == Form::dense) return {0, 0};
  if constexpr (kForm != Form::strided) return {0, product};
  const int outer = product / p.inner_batch;
  return {product - outer * p.inner_batch.value, outer};
}

constexpr int kHostMapRank = kForm == Form::dense ? 2 : 4;

/// In a host's map, a dimension that all products share has one element.
DEVICE Corner host_map_corner(const Params& p, TensorId id, const Work& work, int x, int y) {
  const int2 at = batch_position(p, work.product);
  return {x, y, p.tensors[id].inner ? at.x : 0, p.tensors[id].batch ? at.y : 0};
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
    return {data, group.stride[kId] ? group.stride[kId] : work.end[kB], 1};
  } else if constexpr (kId != kBias && kBlockScaled) {
    if (kOfA ? A::kScaleTransposed : B::kScaleTransposed) {
      return {data, 1, ceil_div(rows, kOfA ? A::kScaleRows : B::kScaleRows)};
    }
    return {data, ceil_div(work.k, 128), 1};
  } else {
    return {data, 1, 1};
  }
}

template <TensorId kId, class T>
DEVICE Matrix<T> locate(const Params& p, const Work& work) {
  const Tensor& tensor = p.tensors[kId];
  if constexpr (kForm == Form::groups) {
    return locate_in_group<kId, T>(p.groups[work.product], work);
  } else if constexpr (kForm == Form::pointers) {
    return {static_cast<T* const*>(tensor.data)[work.product], tensor.row, tensor.column};
  } else {
    const int2 at = batch_position(p, work.product);
    T* first = static_cast<T*>(const_cast<void*>(tensor.data));
    return {first + at.x * tensor.inner + at.y * tensor.batch, tensor.row, tensor.column};
  }
}

/// Spares the end of a tile the wait for the tables that say where it goes.
DEVICE void prefetch_destination(const Params& p, const Work& work) {
  const auto prefetch = [](const void* entry) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(entry));
  };
  if constexpr (kForm == Form::pointers) {
    prefetch(static_cast<const void* const*>(p.tensors[kD].data) + work.product);
  }
  if (kScatter && int(threadIdx.x) < work.rows<A>())
    prefetch(p.scatter + work.origin[kA] + threadIdx.x);
}

/// The row of an operand that holds row `i` of the tile's A or B, or -1 if there is none.
template <TensorId kId>
DEVICE int row_of(const Params& p, const Work& work, int i) {
  constexpr TensorId kAxis = kId == kB || kId == kScaleB || kId == kBias ? kB : kA;
  const int row = work.origin[kAxis] + i;
  if (row >= work.end[kAxis]) return -1;
  const auto look_up = [&](const int* index, u32 rows) {
    return u32(index[row]) < rows ? index[row] : -1;
  };
  if constexpr (kGather && (kId == kA || kId == kScaleA)) return look_up(p.gather, p.gather_rows);
  if constexpr (kScatter && (kId == kC || kId == kD)) return look_up(p.scatter, p.scatter_rows);
  return row;
}

}  // namespace gemmsmith::hopper
