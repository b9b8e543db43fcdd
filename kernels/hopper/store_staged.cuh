// Stores results through shared memory, subtile by subtile. The last `kHeldSubtiles` of a tile wait
// in registers, and leave one at a time during the next tile's first steps.
#pragma once

#include "hopper/staging.cuh"

namespace gemmsmith::hopper {

class Store {
 public:
  static DEVICE void prefetch_maps(const Params& p) {
    if (!kTmaStore || !p.d_mapped) return;
    if (A::kRows >= 64 && kTileColumns >= kSubtileColumns) prefetch(&p.subtile_map);
    if (kRimRows < 64 || kRimColumns < kSubtileColumns) prefetch(&p.rim_map);
    if (kCutsStores) prefetch(&p.cut_map);
  }

  DEVICE void start_tile(const Params&, const Work&, const Consumer& self) {
    rests_ = self.group() == 0;
  }

  /// This block owns every quad.
  template <class Result, class Owns>
  DEVICE void take(const Params& p, const Work& work, const Consumer& self, Result result, Owns) {
    const auto narrow = [&](Subtile& words, int subtile) INLINED {
      unrolled<kSubtileWords>([&](int i) INLINED {
        const int slab = subtile / kAcross, half = i % kResultHalves;
        const int quad = subtile % kAcross * 8 + i / kResultHalves;
        words[i] = quad < kResultQuads
                       ? to_slots(result({slab, quad, half, 0}), result({slab, quad, half, 1}))
                       : 0;
      });
    };
    work_ = work;
    next_ = 0;
    if constexpr (kSendsAtOnce) {
      claim_buffers<kFirstHeld>(self);
      unrolled<kFirstHeld>([&](int subtile) INLINED {
        Subtile words;
        narrow(words, subtile);
        stage(line_ + buffer_after(buffer_, subtile), words);
      });
      if constexpr (!kDefersFirst) send<kFirstHeld>(p, self);
    } else {
#pragma unroll 1
      while (next_ < kFirstHeld) {
        if (skips_next(self)) continue;
        Subtile words;
        with_next<0, kFirstHeld>([&](int subtile) INLINED { narrow(words, subtile); });
        claim_buffers<1>(self);
        stage(line_ + buffer_, words);
        send<1>(p, self);
      }
    }
    unrolled<kHeldSubtiles>([&](int i) INLINED { narrow(held_[i], kFirstHeld + i); });
  }

  /// Where the tile is long enough the warpgroups take turns, so that one is free to multiply.
  DEVICE void advance(const Params& p, const Consumer& self) {
    if (kHeldSubtiles == 0 || next_ == kSubtiles) return;
    if (kStoresInTurns && (rests_ = !rests_)) return;
    send_held(p, self);
  }

  DEVICE void flush(const Params& p, const Consumer& self) {
    if constexpr (kOpensAtOnce && kHeldSubtiles > 0 && kHeldSubtiles <= kStagingBuffers) {
      if (next_ != kFirstHeld) return;
      claim_buffers<kHeldSubtiles>(self);
      unrolled<kHeldSubtiles>([&](int i)
                                  INLINED { stage(line_ + buffer_after(buffer_, i), held_[i]); });
      send<kHeldSubtiles>(p, self);
    } else {
#pragma unroll 1
      while (kHeldSubtiles > 0 && next_ < kSubtiles) send_held(p, self);
    }
  }

  /// Shared memory must outlive the stores that read it.
  DEVICE void finish(const Params& p, const Consumer& self) {
    flush(p, self);
    wait_for_buffers<kStagingBuffers>(self);
  }

 private:
  static constexpr int kAcross = ceil_div(kResultQuads, 8), kSubtiles = kResultSlabs * kAcross;
  static constexpr int kFirstHeld = kSubtiles - kHeldSubtiles;
  static constexpr bool kSendsAtOnce = kFirstHeld > 0 && kFirstHeld <= kStagingBuffers;
  /// They may wait in their buffers too, unless promotion leaves the steps no time to send them.
  static constexpr bool kDefersFirst = kSendsAtOnce && kHeldSubtiles > 0 && kScratch == 0;
  /// Each sending then frees the buffers of the next, which spares that one a barrier.
  static constexpr int kMostSent = kSendsAtOnce ? kFirstHeld : 1;
  static constexpr bool kFreesAhead = kStagingBuffers >= 2 * kMostSent;

  /// Passes over a subtile that an elastic tile does not reach.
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
    with_next<kFirstHeld, kSubtiles>(
        [&](int subtile) { stage(line_ + buffer_, held_[subtile - kFirstHeld]); });
    send<1>(p, self);
  }

  /// Sends the next `kCount` subtiles, which lie in the next buffers.
  template <int kCount>
  DEVICE void send(const Params& p, const Consumer& self) {
    // The fence also waits for the warp's stores to memory, which is slow after `copy_out`.
    if (kTmaStore && (kCount > 1 || map_for(p, work_, corner(self)))) fence_async_proxy();
    if constexpr (kFreesAhead) wait_for_buffers<kCount + kMostSent>(self);
    self.sync_group();

    const auto map = [&](int i) { return map_for(p, work_, corner(self, i)); };
    const auto from = [&](int i) { return buffers_of(self.group()) + buffer_after(buffer_, i); };
    // The next multiplies wait for the leader, so its stores are unrolled and the rare copies not.
    bool are_mapped = true;
    unrolled<kCount>([&](int i) INLINED { are_mapped &= map(i) != nullptr; });
#pragma unroll 1
    for (int i = 0; !are_mapped && i < kCount; ++i) {
      if (!map(i)) copy_out(p, work_, self, from(i), corner(self, i));
    }
    if constexpr (kTmaStore) {
      self.in_leader([&]() INLINED {
        unrolled<kCount>([&](int i) INLINED {
          if (map(i)) store_by_tma(p, work_, map(i), from(i), corner(self, i));
          PTX("cp.async.bulk.commit_group;");
        });
      });
    }
    __syncwarp();  // Or else ptxas takes the next main loop for divergent.
    next_ += kCount;
    buffer_ = buffer_after(buffer_, kCount);
  }

  /// The first row and column in the tile of the next subtile, or of one that far `ahead` of it.
  DEVICE int2 corner(const Consumer& self, int ahead = 0) const {
    const u32 index = next_ + ahead;
    const int left = self.slab_row(kResultSlabs > 1 ? index / kAcross : 0) / (kFoldsHalves ? 2 : 1);
    const int right = index % kAcross * 64;
    return {kSwap ? right : left, kSwap ? left : right};
  }

  Subtile held_[kHeldSubtiles > 0 ? kHeldSubtiles : 1] = {};
  Work work_;
  u32 next_ = kSubtiles, buffer_ = 0, line_ = kHeldSubtiles > 0 ? kept(first_line()) : first_line();
  bool rests_ = false;
};

}  // namespace gemmsmith::hopper
