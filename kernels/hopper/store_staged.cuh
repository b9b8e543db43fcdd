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

  DEVICE void start_tile(const Params&, const Work&, const Consumer& self) {
    rests_ = self.group() == 0;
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
    if constexpr (kSendsAtOnce) {
      claim_buffers<kFirstHeld>(self);
      unrolled<kFirstHeld>([&](int patch) INLINED {
        Patch words;
        narrow(words, patch);
        stage(after(buffer_, patch), words);
      });
      if constexpr (!kDefersFirst) send<kFirstHeld>(p, self);
    } else {
#pragma unroll 1
      while (next_ < kFirstHeld) {
        if (skips_next(self)) continue;
        Patch words;
        with_next<0, kFirstHeld>([&](int patch) INLINED { narrow(words, patch); });
        claim_buffers<1>(self);
        stage(buffer_, words);
        send<1>(p, self);
      }
    }
    unrolled<kHeldPatches>([&](int i) INLINED { narrow(held_[i], kFirstHeld + i); });
  }

  /// Where the tile is long enough the warpgroups take turns, so that one is free to multiply.
  DEVICE void advance(const Params& p, const Consumer& self) {
    if (kHeldPatches == 0 || next_ == kPatches) return;
    if (kStoresInTurns && (rests_ = !rests_)) return;
    send_held(p, self);
  }

  DEVICE void flush(const Params& p, const Consumer& self) {
#pragma unroll 1
    while (kHeldPatches > 0 && next_ < kPatches) send_held(p, self);
  }

  /// Shared memory must outlive the stores that read it.
  DEVICE void finish(const Params& p, const Consumer& self) {
    flush(p, self);
    wait_for_buffers<kStagingBuffers>(self);
  }

 private:
  static constexpr int kAcross = ceil_div(kResultQuads, 8), kPatches = kResultSlabs * kAcross;
  static constexpr int kRimRows = (A::kRows - 1) % 64 + 1,
                       kRimColumns = (kTileColumns - 1) % 64 + 1;
  /// Whole slabs lie past the end of the tile.
  static constexpr bool kOverhangs = Left::kRows <= 64 * (kConsumers * kSlabs - 1);
  static constexpr int kFirstHeld = kPatches - kHeldPatches;
  static constexpr bool kSendsAtOnce = kFirstHeld > 0 && kFirstHeld <= kStagingBuffers;
  /// They may wait in their buffers too, unless promotion leaves the steps no time to send them.
  static constexpr bool kDefersFirst = kSendsAtOnce && kHeldPatches > 0 && kScratch == 0;
  /// Each sending then frees the buffers of the next, which spares that one a barrier.
  static constexpr int kMostSent = kSendsAtOnce ? kFirstHeld : 1;
  static constexpr bool kFreesAhead = kStagingBuffers >= 2 * kMostSent;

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

  /// Lets the leader wait until the next `kCount` buffers have been read.
  template <int kCount>
  static DEVICE void wait_for_buffers(const Consumer& self) {
    if constexpr (kTmaStore) self.in_leader([] { wait_for_stores<kStagingBuffers - kCount>(); });
  }

  template <int kCount>
  static DEVICE void claim_buffers(const Consumer& self) {
    if constexpr (kFreesAhead) return;
    wait_for_buffers<kCount>(self);
    self.sync_group();
  }

  DEVICE void send_held(const Params& p, const Consumer& self) {
    if constexpr (kDefersFirst) {
      if (next_ == 0) return send<kFirstHeld>(p, self);
    }
    if (skips_next(self)) return;
    claim_buffers<1>(self);
    with_next<kFirstHeld, kPatches>([&](int patch) { stage(buffer_, held_[patch - kFirstHeld]); });
    send<1>(p, self);
  }

  /// Sends the next `kCount` patches, which lie in the next buffers.
  template <int kCount>
  DEVICE void send(const Params& p, const Consumer& self) {
    // The fence also waits for the warp's stores to memory, which is slow after `copy_out`.
    if (kTmaStore && (kCount > 1 || map_for(p, corner(self)))) fence_async_proxy();
    if constexpr (kFreesAhead) wait_for_buffers<kCount + kMostSent>(self);
    self.sync_group();

#pragma unroll 1
    for (int i = 0; i < kCount; ++i, ++next_, buffer_ = after(buffer_, 1)) {
      const int2 at = corner(self);
      const int from = buffers_of(self.group()) + buffer_;
      const TensorMap* map = map_for(p, at);
      if (!map) copy_out(p, self, from, at.x, at.y);
      if constexpr (kTmaStore) {
        self.in_leader([&] {
          const int column = work_.first_column() + at.y, row = work_.origin[kA] + at.x;
          const Corner to = host_map_corner(p, kD, work_, column, row);
          if (map) tma_store<kHostMapRank>(shared_address(from), map, to);
          PTX("cp.async.bulk.commit_group;");
        });
      }
    }
  }

  /// A buffer is known by its offset among those of its warpgroup.
  static DEVICE int buffers_of(int group) {
    return kStagingAt + group * kStagingBuffers * kBoxBytes;
  }
  static DEVICE int after(int buffer, int count) {
    const int later = buffer + count * kBoxBytes, all = kStagingBuffers * kBoxBytes;
    return kStagingBuffers == 1 ? 0 : later < all ? later : later - all;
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
    const int rows = kRimRows == 64 ? 64 : min(64, A::kRows - m);
    const int columns = kRimColumns == 64 ? 64 : min(64, kTileColumns - n);
    if (kOverhangs && (m >= A::kRows || n >= kTileColumns)) return nullptr;
    if (!kTmaStore || !p.d_mapped) return nullptr;
    if ((kElastic || Scheduler::kReadsMemory) && m + rows > work_.rows<A>()) return nullptr;
    if (rows == 64 && columns == 64) return &p.patch_map;
    return rows == kRimRows && columns == kRimColumns ? &p.rim_map : nullptr;
  }

  /// Where a thread's first row of a patch lies in its warpgroup's first buffer. A patch has D's
  /// rows as its lines, and so is transposed if the kernel is swapped.
  static DEVICE u32 first_line() {
    const int half = lane() / 8 % 2, warp = threadIdx.x / 32 % 4;
    const int left = kFoldsHalves ? half * 4 + warp : warp * 2 + half, right = lane() / 16;
    return shared_address(buffers_of(threadIdx.x / 128) + (kSwap ? right : left) * 1024 +
                          swizzled(lane() % 8, kSwap ? left : right));
  }

  DEVICE void stage(int buffer, const Patch& words) const {
    const u32 first = line_ + buffer;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      store_matrices<kSwap>(kSwap ? first + i * 2048 : first ^ i * 32, words + 4 * i);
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
  u32 next_ = kPatches, buffer_ = 0, line_ = kHeldPatches > 0 ? kept(first_line()) : first_line();
  bool rests_ = false;
};

}  // namespace gemmsmith::hopper
