// The ring of stages through which producers hand tiles to consumers.
#pragma once

#include "hopper/work.cuh"

namespace gemmsmith::hopper {

constexpr int kConsumerWarps = 4 * kConsumers;

/// A producer's place among the producers, which follow the consumers.
DEVICE u32 producer_thread() { return threadIdx.x - 32 * kConsumerWarps; }

/// Makers put A's only row into shared memory, where it stays. The ring then carries only B.
constexpr bool kMakesA = kMakerWarps > 0;
constexpr int kMakersBarrier = 14, kRowBarrier = 15;

/// Makers follow the producers.
DEVICE u32 maker_thread() { return producer_thread() - 32 * kProducerWarps; }

/// What they make it from.
template <class T>
DEVICE T* row_to_make(const Params& p) {
  const int row = kPicked ? picked_row(p) / p.picks.rows : 0;
  return static_cast<T*>(p.makers.x.data) + row * p.makers.x.stride;
}

DEVICE void announce_row() {
  fence_async_proxy();
  arrive_at(kRowBarrier, 32 * (kConsumerWarps + kMakerWarps));
}
DEVICE void wait_for_row() { sync_threads(kRowBarrier, 32 * (kConsumerWarps + kMakerWarps)); }

/// A tile with K as its slow dimension lies in squares of 64 by 64 elements of 16 bits.
constexpr int kSquareBytes = 64 * 128;

/// How far a load brings its bytes.
enum class Into { stage, l2 };

/// One warp's position in the ring. Addresses move along with it: worked out afresh, they would
/// stand between the end of one step's multiplies and the start of the next's.
class Ring {
 public:
  static DEVICE void init() {
    Ring ring;
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage, ring.move(1)) {
      ring.full().init(kProducerWarps);
      ring.empty().init(kConsumerWarps * kMulticast);
    }
  }

  DEVICE Barrier full() const { return {barrier_}; }
  DEVICE bool is_full() const { return full().test(phase_); }
  DEVICE void wait_until_full() const { full().wait(phase_); }
  DEVICE void wait_until_empty() const { empty().wait(phase_ ^ 1); }

  /// Any block of the multicast group may fill the stage again, so each of them is told.
  ///
  /// Nothing here waits for the warp's own loads from the stage, and TMA can overtake them. So
  /// threads that have read it call `fence_async_proxy` first.
  DEVICE void release() const {
    if constexpr (kMulticast == 1) {
      if (lane() == 0) empty().arrive();
    } else {
      if (lane() < kMulticast) empty().arrive_in(split_rank() * kMulticast + lane());
    }
  }

  /// The same, where no multiply has just brought the warp's lanes together.
  DEVICE void release_together() const {
    __syncwarp();
    release();
  }

  /// Moves past a stage of the epilogue's matrices. It takes no slots of scales, whose runs must
  /// stay aligned.
  DEVICE void advance_stage() {
    const bool wraps = stage_ == kStages - 1;
    move(wraps ? 1 - kStages : 1);
    phase_ ^= wraps;
  }

  /// Moves past a step of K.
  DEVICE void advance() {
    advance_stage();
    if (kMakesA) row_units_ += kRowStepUnits;
    if (kBlockScaled && (scale_slot_ += kChunks) == kScaleSlots) scale_slot_ = 0;
  }

  /// Where the stage starts: as an offset, and as the address that a tensor core takes, in 16s.
  DEVICE int stage_at() const { return stage_ * kStageBytes; }
  DEVICE int stage_at(int ahead) const {
    return (stage_ + ahead - (stage_ + ahead < kStages ? 0 : kStages)) * kStageBytes;
  }
  DEVICE u32 stage_units() const { return units_; }
  static DEVICE u32 units_of(int at) { return (shared_address(at) & 0x3FFFF) / 16; }

  /// The same address for the step's part of the makers' row.
  DEVICE u32 row_units() const { return row_units_; }
  DEVICE int row_at() const { return kRowAt + 16 * (row_units_ - units_of(kRowAt)); }
  DEVICE void seek_row(int step) { row_units_ = units_of(kRowAt) + step * kRowStepUnits; }

  /// The row's block scales lie 8 bytes apart, as its chunks lie 8 units apart.
  DEVICE int row_scale_at(int chunk) const {
    return kRowScaleAt + row_units_ - units_of(kRowAt) + 8 * chunk;
  }

  /// `box` counts through all chunks of the stage.
  template <class Side>
  DEVICE int box_at(int box) const {
    const int within = box % Side::kBoxes * Side::kRows * 128;
    return stage_at() + box / Side::kBoxes * kChunkBytes + Side::kAt + within;
  }

  /// Block scales have a ring of their own, with one slot for each chunk.
  DEVICE int scale_slot() const { return scale_slot_; }
  /// The map that brings those of a consumer thread's rows of A.
  DEVICE int scale_map() const { return scale_map_; }

  /// With two maps, the last tile has ended in the middle of a run.
  DEVICE void start_scales(const Work& work) {
    if constexpr (kScaleMaps == 2) {
      scale_slot_ += scale_slot_ % kScaleRun;
      if (scale_slot_ == kScaleSlots) scale_slot_ = 0;
      scale_map_ = kept((work.origin[kA] + lane() / 4) % 2);
    }
  }

 private:
  static constexpr int kRowStepUnits = kChunks * A::kBoxes * 8;

  DEVICE Barrier empty() const { return {barrier_ + 8 * kStages}; }
  DEVICE void move(int stages) {
    stage_ += stages;
    barrier_ += stages * 8;
    units_ += stages * (kStageBytes / 16);
  }

  int stage_ = 0, phase_ = 0, scale_slot_ = 0, scale_map_ = 0;
  u32 barrier_ = shared_address(kRingBarriersAt), units_ = units_of(0), row_units_ = 0;
};

}  // namespace gemmsmith::hopper
