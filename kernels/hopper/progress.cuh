// Lets a layer's second product start on the experts that its first has finished. Decoding bounds
// both, so the multiprocessors that run out of the first one's tiles would otherwise be lost.
//
// `Params::progress` counts each expert's results, and then the second product's tickets. Its
// blocks start at different times, so after its first tile each draws a ticket for the next.
// None starts before all of the first product's have, so waiting for those cannot deadlock.
#pragma once

#include "hopper/fragment.cuh"

namespace gemmsmith::hopper {

DEVICE bool follows_progress(const Params& p) { return kFollowsProgress && p.progress != nullptr; }

/// Called by all consumers, once they have stored the tile.
DEVICE void report_progress(const Params& p, const Work& work, const Consumer& self) {
  if (!kReportsProgress || p.progress == nullptr) return;
  self.sync_all_groups();
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.global.add.u64 [%0], %1;" ::"l"(p.progress + work.product),
                 "l"(u64(work.rows<A>() * work.columns()))
                 : "memory");
  }
  __syncwarp();
}

/// Returns when TMA may load all of the expert's rows of A.
DEVICE void wait_for_expert(const Params& p, int expert) {
  const u64 all = u64(p.rows[expert] - (expert > 0 ? p.rows[expert - 1] : 0)) * p.k;
  u64 stored;
  do {
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];"
                 : "=l"(stored)
                 : "l"(p.progress + expert)
                 : "memory");
  } while (__any_sync(kAllLanes, stored != all));
  PTX("fence.proxy.async.global;");
}

/// The producer draws one before it fills a tile's last stage, which so hands it to the consumers.
class Tickets {
 public:
  DEVICE void draw(const Params& p, auto& scheduler) {
    if (!follows_progress(p)) return;
    if (kPersistent && lane() == 0)
      *slot() = gridDim.x + atomicAdd(p.progress + p.products, u64{1});
    __syncwarp();
    take(p, scheduler);
  }

  DEVICE void take(const Params& p, auto& scheduler) {
    if constexpr (kPersistent && kFollowsProgress) {
      if (follows_progress(p)) scheduler.skip_to(from_lane(*slot(), 0));
      slot_ = slot_ + 1 < kTicketSlots ? slot_ + 1 : 0;
    }
  }

 private:
  DEVICE int* slot() const { return shared_at<int>(kTicketsAt) + slot_; }

  int slot_ = 0;
};

}  // namespace gemmsmith::hopper
