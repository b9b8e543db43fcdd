// Stores results through shared memory, in patches of 64 by 64 slots of 16 bits, so that memory
// sees whole lines. An FP8 result has a slot to itself. The last `kHeldPatches` of a tile wait in
// registers, and leave one at a time during the next tile's first steps.
#pragma once

#include "hopper/epilogue.cuh"

namespace gemmsmith::hopper {

class Store {
 public:
  static DEVICE void prefetch_maps(const Params& p) {
    if (!kTmaStore || !p.d_mapped) return;
    if (A::kRows >= 64 && kTileColumns >= 64) prefetch(&p.patch_map);
    if (kRimRows < 64 || kRimColumns < 64) prefetch(&p.rim_map);
  }

  /// `result(place)` gives a value. This block owns them all.
  template <class Result, class Owns>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result, Owns) {
    const auto narrow = [&](Patch& words, int patch) INLINED {
      unrolled<16>([&](int i) INLINED {
        const int slab = patch / kAcross, quad = patch % kAcross * 8 + i / 2, half = i % 2;
        words[i] = quad < kResultQuads
                       ? to_slots(result({slab, quad, half, 0}), result({slab, quad, half, 1}))
                       : 0;
      });
    };
    work_ = work;
    next_ = 0;
    if constexpr (kFirstHeld > 0 && kFirstHeld <= kStagingBuffers) {
      send<kFirstHeld>(p, self, [&](int buffer, int patch) INLINED {
        Patch words;
        narrow(words, patch);
        stage(buffer, self, words);
      });
    } else {
#pragma unroll 1
      while (next_ < kFirstHeld) {
        if (skips_next(self)) continue;
        Patch words;
        with_next<0, kFirstHeld>([&](int patch) INLINED { narrow(words, patch); });
        send<1>(p, self, [&](int buffer, int) { stage(buffer, self, words); });
      }
    }
    unrolled<kHeldPatches>([&](int i) INLINED { narrow(held_[i], kFirstHeld + i); });
  }

  DEVICE void advance(const Params& p, const Consumer& self) {
    if (kHeldPatches == 0 || next_ == kPatches || skips_next(self)) return;
    send<1>(p, self, [&](int buffer, int) {
      with_next<kFirstHeld, kPatches>(
          [&](int patch) { stage(buffer, self, held_[patch - kFirstHeld]); });
    });
  }

  DEVICE void flush(const Params& p, const Consumer& self) {
#pragma unroll 1
    while (kHeldPatches > 0 && next_ < kPatches) advance(p, self);
  }

  /// Shared memory must outlive the stores that read it.
  DEVICE void finish(const Params& p, const Consumer& self) {
    flush(p, self);
    if (kTmaStore && self.leads()) wait_for_stores<0>();
  }

 private:
  static constexpr int kAcross = ceil_div(kResultQuads, 8), kPatches = kResultSlabs * kAcross;
  static constexpr int kRimRows = (A::kRows - 1) % 64 + 1,
                       kRimColumns = (kTileColumns - 1) % 64 + 1;
  static constexpr int kFirstHeld = kPatches - kHeldPatches;

  using Patch = u32[16];

  static DEVICE u32 to_slots(float low, float high) {
    const u32 bits = pack<Out>(low, high);
    return sizeof(Out) == 2 ? bits : __byte_perm(bits, 0, 0x4140);
  }

  /// Stores the results in 8 slots.
  static DEVICE void store_unit(Out* to, uint4 slots) {
    if constexpr (sizeof(Out) == 2) {
      *reinterpret_cast<uint4*>(to) = slots;
    } else {
      *reinterpret_cast<uint2*>(to) = {__byte_perm(slots.x, slots.y, 0x6420),
                                       __byte_perm(slots.z, slots.w, 0x6420)};
    }
  }

  /// Passes over a patch that an elastic tile does not reach.
  DEVICE bool skips_next(const Consumer& self) {
    if (!kElastic || corner(self).x < work_.rows<A>()) return false;
    ++next_;
    return true;
  }

  /// Passes `next_` as a constant, since nothing else can index registers.
  template <int kFrom, int kTo, class Use>
  DEVICE void with_next(Use use) const {
    if constexpr (kFrom + 1 < kTo) {
      if (next_ != kFrom) return with_next<kFrom + 1, kTo>(use);
    }
    use(kFrom);
  }

  /// Sends the next `kCount` patches. `fill(buffer, i)` writes the i-th of them to its buffer.
  template <int kCount, class Fill>
  DEVICE void send(const Params& p, const Consumer& self, Fill fill) {
    const auto buffer = [&](int i) {
      return kStagingAt +
             (self.group() * kStagingBuffers + (sent_ + i) % kStagingBuffers) * kBoxBytes;
    };
    if (kTmaStore && self.leads()) wait_for_stores<kStagingBuffers - kCount>();
    self.sync_group();
    unrolled<kCount>([&](int i) INLINED { fill(buffer(i), i); });
    // The fence also waits for the warp's stores to memory, which is slow after `copy_out`.
    if (kTmaStore && (kCount > 1 || map_for(p, corner(self)))) fence_async_proxy();
    self.sync_group();

#pragma unroll 1
    for (int i = 0; i < kCount; ++i, ++next_, ++sent_) {
      const auto [m, n] = corner(self);
      const TensorMap* map = map_for(p, {m, n});
      if (!map) copy_out(p, self, buffer(0), m, n);
      if (kTmaStore && self.leads()) {
        const Corner at =
            host_map_corner(p, kD, work_, work_.first_column() + n, work_.origin[kA] + m);
        if (map) tma_store<kHostMapRank>(shared_address(buffer(0)), map, at);
        PTX("cp.async.bulk.commit_group;");
      }
    }
  }

  /// The next patch's first row and column in the tile.
  DEVICE int2 corner(const Consumer& self) const {
    const int left = self.slab_row(kResultSlabs > 1 ? next_ / kAcross : 0) / (kFoldsHalves ? 2 : 1);
    const int right = next_ % kAcross * 64;
    return {kSwap ? right : left, kSwap ? left : right};
  }

  /// The map whose box is the patch at that corner, if there is one. TMA clips a box at
  /// the tensor's edge, but knows nothing of a tile's or an expert's.
  DEVICE const TensorMap* map_for(const Params& p, int2 corner) const {
    const auto [m, n] = corner;
    const int rows = min(64, A::kRows - m), columns = min(64, kTileColumns - n);
    if (!kTmaStore || !p.d_mapped) return nullptr;
    if ((kElastic || Scheduler::kReadsMemory) && m + rows > work_.rows<A>()) return nullptr;
    if (rows == 64 && columns == 64) return &p.patch_map;
    return rows == kRimRows && columns == kRimColumns ? &p.rim_map : nullptr;
  }

  /// Writes a patch with D's rows as its lines, transposing it if the kernel is swapped.
  static DEVICE void stage(int buffer, const Consumer& self, const Patch& words) {
    const int half = lane() / 8 % 2, warp = self.warp % 4;
    const int left = kFoldsHalves ? half * 4 + warp : warp * 2 + half;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int right = 2 * i + lane() / 16;
      const int at = (kSwap ? right : left) * 1024 + swizzled(lane() % 8, kSwap ? left : right);
      store_matrices<kSwap>(shared_address(buffer + at), words + 4 * i);
    }
  }

  /// Copies the patch at (m, n) of the tile to D, with threads.
  DEVICE void copy_out(const Params& p, const Consumer& self, int buffer, int m, int n) const {
    const auto d = locate<kD, Out>(p, work_);
    const int unit = self.thread() % 8, column = n + unit * 8;
    const int count = min(8, work_.columns() - column), lines = min(64, work_.rows<A>() - m);
    const auto row_at = [&](int line) {
      return line < lines ? row_of<kD>(p, work_, m + line) : -1;
    };
    const auto from = [&](int line) { return shared_at<Out>(buffer + swizzled(line, unit)); };
    const auto to = [&](int row) { return d.data + row * d.row + work_.first_column() + column; };
    const int first = afresh(self.thread()) / 8;
    if (count == 8 && is_aligned(d.data, d.row * sizeof(Out), 8 * sizeof(Out))) {
      // All of a scatter's indices are asked for before the first is needed.
      const int rows[] = {row_at(first), row_at(first + 16), row_at(first + 32),
                          row_at(first + 48)};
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

  Patch held_[kHeldPatches > 0 ? kHeldPatches : 1] = {};
  Work work_;
  u32 next_ = kPatches, sent_ = 0;
};

}  // namespace gemmsmith::hopper
