// Deals out the tiles of products whose sizes only the device knows: experts, masks and groups.
// Each warp counts tiles for itself, over a window of 32 products, one to a lane.
#pragma once

#include "gpu/work.cuh"

namespace gemmsmith::gpu {

/// The rule that the host applies in `find_fault`.
DEVICE bool is_sound(const Params& p, const GroupRecord& g) {
  if (u64(g.m) > p.m || u64(g.n) > p.n || u64(g.k) > p.k || g.n % kFold != 0) return false;
  const auto usable = [&](TensorId id, int bytes) {
    return bytes == 0 || (g.data[id] != nullptr && is_aligned(g.data[id], 0, bytes));
  };
  const auto matrix = [&](TensorId id, int bytes, bool transposed, i64 rows, i64 columns) {
    const i64 stride = g.stride[id], lines = transposed ? columns : rows;
    const i64 least = lines > 1 ? (transposed ? rows : columns) : 1;
    return bytes == 0 || columns == 0 ||
           (usable(id, bytes) && (stride == 0 || stride >= least) && stride <= 1 << 30);
  };
  const int scale_bytes = g.k > 0 || !kBlockScaled ? 4 : 0;
  return matrix(kA, sizeof(A::Element), A::kTransposed, g.m, g.k) &&
         matrix(kB, sizeof(B::Element), B::kTransposed, g.n, g.k) &&
         matrix(kC, p.beta != 0 ? sizeof(Out) : 0, false, g.m, g.n / kFold) &&
         matrix(kD, sizeof(Out), false, g.m, g.n / kFold) &&
         usable(kScaleA, A::kScaled * scale_bytes) && usable(kScaleB, B::kScaled * scale_bytes) &&
         usable(kBias, kBiasBytes);
}

class Scheduler {
 public:
  static constexpr bool kReadsMemory = true;

  DEVICE bool next(const Params& p, Work& work) {
    if (!kPersistent && window_ >= 0) return false;
    if (kRagged != Ragged::all && window_ < 0) warm_table(p);
    while (index_ >= from_lane(tiles_end_, 31)) {
      window_ += 32;
      if (window_ >= p.products) return false;
      count_tiles(p);
    }
    const int hit = count_lanes(index_ >= tiles_end_);
    const int begin = kRagged == Ragged::m_runs ? from_lane(begin_, hit) : 0;
    work.product = window_ + hit;
    work.end[kA] = from_lane(end_, hit);
    work.end[kB] = kRagged == Ragged::all ? from_lane(n_, hit) : p.n;
    work.k = kRagged == Ragged::all ? from_lane(k_, hit) : p.k;

    const int2 tiles = tiles_of(work.end[kA] - begin, work.end[kB]);
    const int index = index_ - (from_lane(tiles_end_, hit) - tiles.x * tiles.y);
    // With few tokens, the divisions would take a good part of a short tile's time.
    if (tiles.x == 1) {
      work.place({0, index}, begin, height_for(work.end[kA] - begin, 1));
    } else {
      work.place(tile_at(index, tiles.x, tiles.y, kBand * tiles.y, kBand, tiles.x % kBand), begin,
                 height_for(work.end[kA] - begin, tiles.x));
    }
    index_ += gridDim.x / kCluster;
    return true;
  }

  /// Takes a later tile next, in place of its own.
  DEVICE void skip_to(int index) { index_ = index; }

 private:
  static DEVICE int2 tiles_of(int m, int n) {
    return {ceil_div(m, A::kRows * B::kSharers), ceil_div(n, B::kRows * A::kSharers)};
  }

  /// A few elastic tiles share their product's rows evenly. Many would gain little by it, and
  /// blocks that fall out of step no longer find each other's operands in L2.
  static DEVICE int height_for(int rows, int tiles) {
    if (!kElastic || tiles > kMostElasticTiles) return A::kRows;
    const int steps = ceil_div(rows, tiles * B::kSharers * A::kRowStep);
    return max(steps * A::kRowStep, A::kFewestRows);
  }

  /// Brings the first 16 windows into L1 at once, and not each after the one before.
  static DEVICE void warm_table(const Params& p) {
    const auto sector = [&](int i) { return p.rows[min(8 * i, p.products - 1)]; };
    if (p.products > 32) from_lane(sector(lane()) | sector(32 + lane()), 0);
  }

  DEVICE void count_tiles(const Params& p) {
    const int product = window_ + lane();
    const bool exists = product < p.products;
    if constexpr (kRagged == Ragged::all) {
      // Copied whole, so that memory is waited for only once.
      GroupRecord group = p.groups[min(product, p.products - 1)];
      for (i64& stride : group.stride) fetch_now(stride);
      for (const void*& data : group.data) fetch_now(data);
      const bool sound = exists && is_sound(p, group);
      end_ = sound ? group.m : 0;
      n_ = sound ? group.n : 0;
      k_ = sound ? group.k : 0;
    } else if constexpr (kRagged == Ragged::m_counts) {
      end_ = exists ? clamp(p.rows[product], 0, p.m) : 0;
    } else {
      const int floor = from_lane(end_, 31);
      const auto previous = [&] {
        const int lower = from_lower_lane(end_, 1);
        return lane() > 0 ? lower : floor;
      };
      end_ = clamp(p.rows[min(product, p.products - 1)], floor, p.m);
      begin_ = previous();
      // The running maximum keeps experts apart and in bounds, whatever their ends say.
      if (count_lanes(end_ < begin_) > 0) {
        end_ = scan(end_, [](int x, int y) { return max(x, y); });
        begin_ = previous();
      }
    }
    const int2 tiles = tiles_of(end_ - begin_, kRagged == Ragged::all ? n_ : p.n);
    const int own = tiles.x * tiles.y, before = from_lane(tiles_end_, 31);
    // A window that is only passed over needs no more than its total.
    tiles_end_ = before + sum_of_lanes(own);
    if (index_ < tiles_end_) tiles_end_ = before + scan(own, [](int x, int y) { return x + y; });
  }

  int index_ = block_rank() / kCluster;
  int window_ = -32;
  /// Of this lane's product: its rows, a group's other sizes, and the tiles in it and all before
  /// it.
  int begin_ = 0, end_ = 0, n_ = 0, k_ = 0, tiles_end_ = 0;
};

}  // namespace gemmsmith::gpu
