// The warps that make A, where it is one row: they run a norm or a quantiser into shared memory,
// while the ring fills with weights. The emitter gives `pieces::make`, which is one of the two.
#pragma once

#include "gpu/pieces.cuh"
#include "hopper/ring.cuh"

namespace gemmsmith::hopper {

class Makers {
 public:
  static DEVICE void run(const Params& p) {
    // TMA fills the last step of B with zeros, which must not meet a NaN.
    for (u32 i = kUnits + Team::thread(); i < kPaddedUnits; i += pieces::kThreads) row()[i] = {};
    if constexpr (kBlockScaled) {
      const int block = ceil_div(pieces::kK, 128) + Team::thread();
      if (block * 128 < kPaddedUnits * kUnit) *shared_at<float>(kRowScaleAt + 8 * block) = 0;
    }
    NormParams own = p.makers;
    own.x.data = row_to_make<pieces::In>(p);
    own.y = {row(), 0};
    own.pieces.turns = pieces::kPiecesAcross;
    own.pieces.scale_column = 2;
    own.pieces.release_next = false;
    if (kMakesScale) own.pieces.scale = shared_at<float>(kRowScaleAt);
    pieces::make(own);
    announce_row();
    if (Team::writes_sums()) store(p.makers);
  }

 private:
  using Team = pieces::Team;
  using Unit = pieces::Unit<pieces::Out>;

  static constexpr int kStep = kChunks * kChunkElements;
  static constexpr int kUnits = pieces::kK / kUnit;
  static constexpr int kPaddedUnits = ceil_div(pieces::kK, kStep) * kStep / kUnit;

  static DEVICE Unit* row() { return shared_at<Unit>(kRowAt); }

  /// Nothing waits for this but the kernel's end.
  static DEVICE void store(const NormParams& p) {
    Team::sync();
    for (u32 i = Team::thread(); i < kUnits; i += pieces::kThreads) {
      static_cast<Unit*>(p.y.data)[i] = row()[i];
    }
    if (kMakesScale && Team::thread() == 0) *p.pieces.scale = *shared_at<float>(kRowScaleAt);
  }
};

}  // namespace gemmsmith::hopper
