// Adds up each token's rows of the experts' results, in the order of its picks.
#pragma once

#include "gpu/elements.cuh"
#include "gpu/moe_params.h"

namespace gemmsmith::moe {

constexpr int kUnit = 16 / sizeof(Element), kTurnColumns = kSumThreads * kUnit;

struct Term {
  int row;
  float weight;
};

/// Passes L1 by, which may be stale before the wait for the previous kernel.
template <class T>
DEVICE T read_early(const T* data) {
  return *static_cast<const volatile T*>(data);
}

/// All this is older than the previous kernel.
DEVICE Term term_of(const Params& p, int token, int pick) {
  if (pick >= kPicks) return {-1, 0};
  const int pair = token * kPicks + pick;
  const float weight = kWeighsInput ? 1 : read_early(p.weights + pair);
  if (p.row_of_pair != nullptr) return {read_early(p.row_of_pair + pair), weight};
  return {u64(read_early(static_cast<const Id*>(p.ids) + pair)) < kAllExperts ? pair : -1, weight};
}

template <int kCount>
DEVICE void sum_columns(const Params& p, i64 token, int column) {
  struct alignas(kCount * sizeof(Element)) Run {
    Element of[kCount];
  };
  const auto run_at = [&](const void* matrix, i64 offset) {
    return *reinterpret_cast<const Run*>(static_cast<const Element*>(matrix) + offset + column);
  };
  float sums[kCount] = {};
  const auto add = [&](Run run, float weight) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = __fmaf_rn(widen(run.of[i]), weight, sums[i]);
  };
  if (column >= kHidden) return;

  constexpr int kAtOnce = kPicks < 8 ? kPicks : 8;
#pragma unroll 1
  for (int first = 0; first < kPicks; first += kAtOnce) {
    Term terms[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) terms[i] = term_of(p, token, first + i);
    follow_previous_kernel(false);
    // Choosing what to load, and not whether, lets all the loads be in flight at once.
#pragma unroll
    for (const auto [row, weight] : terms) {
      const Run run = run_at(p.rows, i64{max(row, 0)} * kHidden);
      add(row < 0 ? Run{} : run, row < 0 ? 0 : weight);
    }
  }
  if (kShared) add(run_at(p.shared, token * p.y_stride), 1);

  Run result;
#pragma unroll
  for (int i = 0; i < kCount; ++i) result.of[i] = narrow<Element>(sums[i], sums[i]).low;
  *reinterpret_cast<Run*>(static_cast<Element*>(p.y) + token * p.y_stride + column) = result;
}

DEVICE void sum(const Params& p) {
  constexpr int kTurns = ceil_div(kHidden, kTurnColumns);
  if (p.release_next) release_next_kernel();
  for (i64 turn = blockIdx.x; turn < i64{p.tokens} * kTurns; turn += gridDim.x) {
    const int first = turn % kTurns * kTurnColumns;
    if (p.whole) {
      sum_columns<kUnit>(p, turn / kTurns, first + threadIdx.x * kUnit);
      continue;
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < kTurnColumns; i += kSumThreads) {
      sum_columns<1>(p, turn / kTurns, first + i);
    }
  }
}

}  // namespace gemmsmith::moe
