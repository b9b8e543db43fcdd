// Adds up the sums of the blocks that share a tile's K, with no workspace and in a fixed order.
//
// Each quad has an owner among those blocks. A warp pushes its other quads into their owners'
// shared memory, where the warp of the same number waits for them.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

class SplitK {
 public:
  static DEVICE void init() {
#pragma unroll
    for (int warp = 0; kSplit > 1 && warp < kConsumerWarps; ++warp) {
      delivered(warp).init(1);
      if (kPersistent) vacated(warp).init(max(other_owners(warp), 1));
    }
    if (kPartialsInRing) drained().init((kSplit - 1) * kConsumerWarps);
  }

  /// `quad` counts through all slabs.
  DEVICE bool owns(const Consumer& self, int quad) const {
    return owner(self, quad) == split_rank();
  }

  /// Tells the peers that the last tile's sums have been read. Saying it only now, when they are
  /// sure to wait for it, means that no block is signalled after it has left. A warp that owns
  /// nothing stays silent: it waits for no sums, so it could run a whole phase ahead.
  /// No load is still in flight, since the results that need them have been stored.
  DEVICE void start_tile(const Consumer& self) const {
    if constexpr (kSplit > 1 && kPersistent) {
      __syncwarp();
      if (rounds_ > 0 && owns_any(self.warp) && lane() < kSplit && lane() != split_rank()) {
        vacated(self.warp).arrive_in(block_of(lane()));
      }
    }
  }

  /// Afterwards the quads that this block owns hold whole sums.
  DEVICE void reduce(Sums& sums, const Consumer& self) {
    if constexpr (kSplit > 1) {
      if (kPersistent && rounds_ > 0 && other_owners(self.warp) > 0) {
        vacated(self.warp).wait((rounds_ - 1) % 2);
      }
      if constexpr (kPartialsInRing) {
        if (lane() < kSplit && lane() != split_rank()) drained().arrive_in(block_of(lane()));
        drained().wait(0);
      }
      int owned = 0;
#pragma unroll
      for (int quad = 0; quad < kSlabs * kQuads; ++quad) {
        if (owns(self, quad)) {
          ++owned;
        } else {
          push(self, quad, &sums[quad / kQuads][quad % kQuads * 4]);
        }
      }
      if (lane() == 0) delivered(self.warp).arrive_and_expect(owned * (kSplit - 1) * kQuadBytes);
      delivered(self.warp).wait(rounds_++ % 2);
#pragma unroll
      for (int quad = 0; quad < kSlabs * kQuads; ++quad) {
        if (owns(self, quad)) add(self, quad, &sums[quad / kQuads][quad % kQuads * 4]);
      }
    }
  }

 private:
  static constexpr int kQuadBytes = 32 * 16;
  /// Quads are dealt out in runs, `kSplitDeal` at a time. Where results draw on several slabs, each
  /// slab is dealt alike.
  static constexpr int kDeals = kSplitRun / kSplitDeal;
  static constexpr int kOwnedOfRun = ceil_div(kDeals, kSplit) * kSplitDeal;
  static constexpr int kOwnedQuads = kSlabs * kQuads / kSplitRun * kOwnedOfRun;
  static constexpr int kOwners = kDeals < kSplit ? kDeals : kSplit;

  struct alignas(16) Quad {
    Sum sums[4];
  };

  static DEVICE Barrier delivered(int warp) {
    return {shared_address(kSplitBarriersAt + 16 * warp)};
  }
  static DEVICE Barrier vacated(int warp) { return {delivered(warp).address + 8}; }
  /// All peers are done with their rings. Such blocks have one tile, and so vacate nothing.
  static DEVICE Barrier drained() { return vacated(0); }
  static DEVICE int block_of(int rank) { return rank * kMulticast + multicast_rank(); }
  /// Warps start the deal at different blocks, unless they need each other's results for a scale.
  static DEVICE u32 first_owner(u32 warp) { return kWritesScales ? 0 : warp % kSplit; }
  static DEVICE int deal_of(int quad) { return quad % kSplitRun / kSplitDeal; }
  static DEVICE int owner(const Consumer& self, int quad) {
    return (deal_of(quad) % kSplit + first_owner(self.warp)) % kSplit;
  }

  static DEVICE bool owns_any(int warp) {
    return kOwners == kSplit || (split_rank() + kSplit - first_owner(warp)) % kSplit < kOwners;
  }
  static DEVICE int other_owners(int warp) { return kOwners - owns_any(warp); }

  /// An owner has a slot for each of its peers, in their order.
  static DEVICE int slot_at(const Consumer& self, int quad, int from, int to) {
    const int peer = from - (from > to);
    const int nth =
        quad / kSplitRun * kOwnedOfRun + deal_of(quad) / kSplit * kSplitDeal + quad % kSplitDeal;
    const int slot = (self.warp * kOwnedQuads + nth) * (kSplit - 1) + peer;
    return kPartialsAt + slot * kQuadBytes + lane() * 16;
  }

  static DEVICE void push(const Consumer& self, int quad, const Sum* sums) {
    const int to = owner(self, quad), block = block_of(to);
    const u32 slot = shared_address(slot_at(self, quad, split_rank(), to));
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, "
        "[%1];" ::"r"(in_block(slot, block)),
        "r"(in_block(delivered(self.warp).address, block)), "r"(to_bits(sums[0])),
        "r"(to_bits(sums[1])), "r"(to_bits(sums[2])), "r"(to_bits(sums[3]))
        : "memory");
  }

  /// In the order of K, whichever block the owner is.
  static DEVICE void add(const Consumer& self, int quad, Sum* sums) {
    Quad total{};
#pragma unroll
    for (int rank = 0; rank < kSplit; ++rank) {
      Quad term{sums[0], sums[1], sums[2], sums[3]};
      if (rank != split_rank()) term = *shared_at<Quad>(slot_at(self, quad, rank, split_rank()));
#pragma unroll
      for (int i = 0; i < 4; ++i) total.sums[i] += term.sums[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = total.sums[i];
  }

  u32 rounds_ = 0;
};

}  // namespace gemmsmith::hopper
