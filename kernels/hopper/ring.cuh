// The ring of stages through which producers hand tiles to consumers.
#pragma once

#include "hopper/work.cuh"

namespace gemmsmith::hopper {

constexpr int kConsumerWarps = 4 * kConsumers;

/// A producer's place among the producers, which follow the consumers.
DEVICE int producer_thread() { return threadIdx.x - 32 * kConsumerWarps; }

/// Only 16-bit tiles can lie in shared memory with K as their slow dimension. They then come in
/// boxes of 64 by 64 elements.
template <class Side>
constexpr bool kMnMajor = Side::kTransposed&& kElementBytes == 2;
constexpr int kBoxBytes = 64 * 128;

/// One warp's position in the ring.
class Ring {
 public:
  static DEVICE void init() {
    for (int stage = lane(); stage < kStages; stage += 32) {
      barrier(stage).init(kProducerWarps);
      barrier(kStages + stage).init(kConsumerWarps * kMulticast);
    }
  }

  DEVICE Barrier full() const { return barrier(stage_); }
  DEVICE void wait_until_full() const { full().wait(phase_); }
  DEVICE void wait_until_empty() const { empty().wait(phase_ ^ 1); }

  /// Any block of the team may fill the stage again, so each of them is told.
  DEVICE void release() const {
    if constexpr (kMulticast == 1) {
      if (lane() == 0) empty().arrive();
    } else {
      if (lane() < kMulticast) empty().arrive_in(split_rank() * kMulticast + lane());
    }
  }

  DEVICE void advance() {
    if (++stage_ == kStages) stage_ = 0, phase_ ^= 1;
    if (kBlockScaled && (scale_slot_ += kChunks) == kScaleSlots) scale_slot_ = 0;
  }

  template <class Side>
  DEVICE int tile_at(int chunk) const {
    return (stage_ * kChunks + chunk) * kChunkBytes + Side::kAt;
  }

  /// Block scales have a ring of their own, with one slot for each chunk.
  DEVICE int scale_slot() const { return scale_slot_; }

 private:
  static DEVICE Barrier barrier(int index) { return {shared_address(kRingBarriersAt + 8 * index)}; }
  DEVICE Barrier empty() const { return barrier(kStages + stage_); }

  int stage_ = 0, phase_ = 0, scale_slot_ = 0;
};

}  // namespace gemmsmith::hopper
