// The buffers in shared memory through which results leave, so that memory sees whole lines. Each
// holds a subtile of 64 by 64 slots of 16 bits. An FP8 result has a slot to itself. One slab of
// gates and ups fills only the first half of each line.
#pragma once

#include "hopper/epilogue.cuh"

namespace gemmsmith::hopper {

constexpr int kSubtileColumns = 32 * kResultHalves, kSubtileWords = 8 * kResultHalves;
constexpr int kRimRows = (A::kRows - 1) % 64 + 1;
constexpr int kRimColumns = (kTileColumns - 1) % kSubtileColumns + 1;
/// Whole slabs lie past the end of the tile.
constexpr bool kOverhangs = Left::kRows <= 64 * (kConsumers * kSlabs - 1);

using Subtile = u32[kSubtileWords];
constexpr int kSubtileBytes = 64 * 128;
static_assert(sizeof(Out) <= 2 && kSplit == 1, "A slot has 16 bits, and a block stores them all.");

DEVICE u32 to_slots(float low, float high) {
  const u32 bits = pack<Out>(low, high);
  return sizeof(Out) == 2 ? bits : __byte_perm(bits, 0, 0x4140);
}

/// Stores the results in 8 slots.
DEVICE void store_unit(Out* to, uint4 slots) {
  if constexpr (sizeof(Out) == 2) {
    *reinterpret_cast<uint4*>(to) = slots;
  } else {
    *reinterpret_cast<uint2*>(to) = {__byte_perm(slots.x, slots.y, 0x6420),
                                     __byte_perm(slots.z, slots.w, 0x6420)};
  }
}

/// A buffer is known by its offset among those of its warpgroup.
DEVICE int buffers_of(int group) { return kStagingAt + group * kStagingBuffers * kSubtileBytes; }

DEVICE int buffer_after(int buffer, int count) {
  const int later = buffer + count * kSubtileBytes, all = kStagingBuffers * kSubtileBytes;
  return kStagingBuffers == 1 ? 0 : count == 0 || later < all ? later : later - all;
}

/// The map that stores the subtile at that corner, if there is one. TMA clips a box at
/// the tensor's edge, but must be told of a tile's or an expert's.
DEVICE const TensorMap* map_for(const Params& p, const Work& work, int2 corner) {
  const auto [m, n] = corner;
  const int rows = kRimRows == 64 ? 64 : min(64, A::kRows - m);
  const int columns =
      kRimColumns == kSubtileColumns ? kRimColumns : min(kSubtileColumns, kTileColumns - n);
  if (kOverhangs && (m >= A::kRows || n >= kTileColumns)) return nullptr;
  if (!kTmaStore || !p.d_mapped) return nullptr;
  if ((kElastic || Scheduler::kReadsMemory) && m + rows > work.rows<A>()) {
    return kCutsStores && columns == kSubtileColumns ? &p.cut_map : nullptr;
  }
  if (rows == 64 && columns == kSubtileColumns) return &p.subtile_map;
  return rows == kRimRows && columns == kRimColumns ? &p.rim_map : nullptr;
}

/// Called by one thread, with what `map_for` gave.
DEVICE void store_by_tma(const Params& p, const Work& work, const TensorMap* map, int buffer,
                         int2 corner) {
  const auto [m, n] = corner;
  const Corner to = host_map_corner(p, kD, work, work.first_column() + n, work.origin[kA] + m);
  if (!kCutsStores || map != &p.cut_map) {
    tma_store<kHostMapRank>(shared_address(buffer), map, to);
  } else if (m < work.rows<A>()) {
    tma_store_cut(shared_address(buffer), map, to, work.rows<A>() - m);
  }
}

/// Where a thread's first row of a subtile lies in its warpgroup's first buffer. A subtile has D's
/// rows as its lines, and so is transposed if the kernel is swapped.
DEVICE u32 first_line() {
  const int half = lane() / 8 % kResultHalves, right = lane() / 8 / kResultHalves;
  const int warp = threadIdx.x / 32 % 4;
  const int left = kFoldsHalves ? half * 4 + warp : warp * 2 + half;
  return shared_address(buffers_of(threadIdx.x / 128) + (kSwap ? right : left) * 1024 +
                        swizzled(lane() % 8, kSwap ? left : right));
}

/// `first` is `first_line()` plus the buffer.
DEVICE void stage(u32 first, const Subtile& words) {
#pragma unroll
  for (int i = 0; i < kSubtileWords / 4; ++i) {
    store_matrices<kSwap>(kSwap ? first + i * 4096 / kResultHalves : first ^ i * 32, words + 4 * i);
  }
}

/// Copies the subtile at that corner of the tile to D, with threads.
DEVICE void copy_out(const Params& p, const Work& work, const Consumer& self, int buffer,
                     int2 corner) {
  const int m = corner.x, n = corner.y;
  const auto d = locate<kD, Out>(p, work);
  const int unit = self.thread() % 8, column = n + unit * 8;
  const int count = unit * 8 < kSubtileColumns ? min(8, work.columns() - column) : 0;
  const int lines = min(64, work.rows<A>() - m);
  const auto row_at = [&](int line) { return line < lines ? row_of<kD>(p, work, m + line) : -1; };
  const auto from = [&](int line) { return shared_at<Out>(buffer + swizzled(line, unit)); };
  const auto to = [&](int row) { return d.data + row * d.row + work.first_column() + column; };
  const int first = afresh(self.thread()) / 8;
  if (count == 8 && is_aligned(d.data, d.row * sizeof(Out), 8 * sizeof(Out))) {
    // All of a scatter's indices are asked for before the first is needed.
    const int rows[] = {row_at(first), row_at(first + 16), row_at(first + 32), row_at(first + 48)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4 values = *reinterpret_cast<const uint4*>(from(first + 16 * i));
      if (rows[i] >= 0) store_unit(to(rows[i]), values);
    }
  } else {
#pragma unroll 1
    for (int line = first; line < lines; line += 16) {
      const int row = row_at(line);
#pragma unroll 1
      for (int i = 0; row >= 0 && i < count; ++i) to(row)[i] = from(line)[i * 2 / sizeof(Out)];
    }
  }
  __syncwarp();
}

}  // namespace gemmsmith::hopper
