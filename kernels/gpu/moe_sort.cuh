// Sorts pairs by their experts. Each block counts them all, so that none waits for another, and
// then places its own share. The order within an expert varies from run to run, and no result
// depends on it.
#pragma once

#include "gpu/basics.cuh"
#include "gpu/moe_params.h"

namespace gemmsmith::moe {

/// Calls `visit(pair, expert)` for each of these pairs. The expert is -1 unless it is a local one.
DEVICE void visit_pairs(const Params& p, int first, int end, auto visit) {
  constexpr int kInFlight = 8;
  for (int next = first + threadIdx.x; next < end; next += kInFlight * kSortThreads) {
    u64 ids[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int pair = next + i * kSortThreads;
      ids[i] = pair < end ? static_cast<const Id*>(p.ids)[pair] : -1;
    }
#pragma unroll
    for (u64& id : ids) id = kMapped ? (id < kAllExperts ? p.expert_map[id] : -1) : id;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int pair = next + i * kSortThreads;
      if (pair < end) visit(pair, ids[i] < kExperts ? int(ids[i]) : -1);
    }
  }
}

/// Adds each expert's first row to its count of `earlier` pairs.
DEVICE void find_ends(const Params& p, int* earlier, const int* later) {
  constexpr int kOwn = ceil_div(kExperts, 32);
  const int first = lane() * kOwn, last = min(first + kOwn, kExperts);
  int own = 0;
  for (int i = first; i < last; ++i) own += earlier[i] + later[i];
  int end = scan(own, [](int x, int y) { return x + y; }) - own;
  for (int i = first; i < last && threadIdx.x < 32; ++i) {
    earlier[i] += end;
    end = earlier[i] + later[i];
    if (blockIdx.x == 0) p.ends[i] = end;
  }
}

DEVICE void sort(const Params& p) {
  // The pairs before this block's, and all others.
  __shared__ int earlier[kExperts], later[kExperts];
  for (int i = threadIdx.x; i < kExperts; i += kSortThreads) earlier[i] = later[i] = 0;
  const int pairs = p.tokens * kPicks, share = ceil_div(pairs, gridDim.x);
  const int first = min(int(blockIdx.x) * share, pairs);
  __syncthreads();
  join_kernels(p.release_next);

  for (int i = threadIdx.x; p.progress && blockIdx.x == 0 && i <= kExperts; i += kSortThreads) {
    p.progress[i] = 0;
  }
  visit_pairs(p, 0, pairs, [&](int pair, int expert) {
    if (expert >= 0) count_up((pair < first ? earlier : later) + expert);
  });
  __syncthreads();
  if (threadIdx.x < kWarpLanes) find_ends(p, earlier, later);
  __syncthreads();
  visit_pairs(p, first, min(first + share, pairs), [&](int pair, int expert) {
    const int row = p.row_of_pair[pair] = expert >= 0 ? count_up(earlier + expert) : -1;
    if (row < 0) return;
    p.token_of_row[row] = pair / kPicks;
    if (kWeighsInput) p.weight_of_row[row] = p.weights[pair];
  });
}

}  // namespace gemmsmith::moe
