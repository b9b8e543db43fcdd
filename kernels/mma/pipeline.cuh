// Keeps the stages full, with one barrier a step. Steps past the end of K load only zeros.
#pragma once

#include "mma/block_scales.cuh"

namespace gemmsmith::mma {

/// `Weights` is the loader of B.
template <class Weights, class... Others>
class Pipeline : Weights, Others... {
 public:
  /// With `early_steps` of static weights, it also waits for the previous kernel. Only forms whose
  /// loaders find their rows without reading memory have any.
  DEVICE Pipeline(const Params& p, const Work& work, int early_steps)
      : Weights(p, work), Others(p, work)... {
#pragma unroll 1
    for (int step = 0; kLoadsEarly && step < early_steps; ++step)
      Weights::fetch(step, step * kStageBytes);
    if (early_steps > 0) follow_previous_kernel(p.release_dependents);
#pragma unroll 1
    for (int step = 0; kRunsAhead && step < kStages - 1; ++step) {
      if (Weights::kAsync && step >= early_steps) Weights::fetch(step, step * kStageBytes);
      ((Others::kAsync ? Others::fetch(step, step * kStageBytes) : void()), ...);
      commit_copies();
    }
    if (!Weights::kAsync) Weights::fetch(0, 0);
    ((Others::kAsync ? void() : Others::fetch(0, 0)), ...);
  }

  /// Makes the next step the current one. The thread has read all that it needs of the last.
  DEVICE void advance() {
    ++step_;
    free_stage_ = stage_;
    stage_ = stage_ == kLastStage ? 0 : stage_ + kStageBytes;
    if constexpr (kStages == 1) __syncthreads();
    Weights::land(step_, stage_);
    (Others::land(step_, stage_), ...);
    if constexpr (kRunsAhead) wait_for_copies<kStages - 2>();
    __syncthreads();
  }

  /// Called for each of a step's slices. Where there is time, the copies start with the second and
  /// the third, so that reads of shared memory do not queue behind all at once.
  DEVICE void fetch(int slice) {
    const int parts = kSpreadsCopies ? 2 : 1, part = kSpreadsCopies ? slice - 1 : slice;
    fetch_by<Weights>(slice, part, parts);
    (fetch_by<Others>(slice, part, parts), ...);
    if (kRunsAhead && part == parts - 1) commit_copies();
  }

  DEVICE int stage() const { return stage_; }

  /// Frees shared memory for other uses.
  static DEVICE void drain() {
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

 private:
  template <class Loader>
  DEVICE void fetch_by(int slice, int part, int parts) {
    if (Loader::kAsync) Loader::fetch(step_ + kStages - 1, free_stage_, part, parts);
    if (!Loader::kAsync && slice == 0) Loader::fetch(step_ + 1, 0);
  }

  static constexpr int kLastStage = (kStages - 1) * kStageBytes;

  int step_ = -1, stage_ = kLastStage, free_stage_ = 0;
};

}  // namespace gemmsmith::mma
