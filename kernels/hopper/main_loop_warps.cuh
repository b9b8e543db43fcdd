// The main loop for a Left that is decoded and a Right of a few rows, on `mma.sync`.
//
// The four warps divide K among them, and not the slab's rows. Right is then read only once, a low
// tile keeps all four busy, and no multiply waits for the one before. They add up their sums at the
// end, which leaves them where `wgmma` would.
#pragma once

#include "hopper/decode.cuh"
#include "hopper/main_loop.cuh"
#include "hopper/mma_sync.cuh"

namespace gemmsmith::hopper {

static_assert(Left::kRows <= 64 && kChunks % 2 == 0 && kScratch == 0 && kFewer<kQuads> == 0);

/// The slab's groups of 16 rows. Warp `i` ends with the sums of group `i`.
constexpr int kRowGroups = ceil_div(Left::kRows, 16);

using WarpSums = float4[kRowGroups][kQuads];

/// Threads read both sides, so they may pair up the elements of K in any order, and load 16 bytes
/// at a time. Each lane of a row takes 16 elements, chosen so that no banks conflict.
DEVICE void multiply_half(WarpSums& sums, int chunk_at, int half) {
  const int row = lane() / 4, unit = (lane() % 4 * 2 + lane() % 4 / 2) ^ half;
  const int left_at = chunk_at + Left::kAt + swizzled(row, unit);
  const int right_at = chunk_at + Right::kAt + unit / 4 * Right::kRows * 128;
  const auto load = [](int at, int rows) { return *shared_at<Words<4>>(at + rows * 128); };

  Words<4> right[kQuads][2], left[kRowGroups][2];
#pragma unroll
  for (int i = 0; i < 2 * kRowGroups; ++i) left[i / 2][i % 2] = load(left_at, 8 * i);
#pragma unroll
  for (int i = 0; i < 2 * kQuads; ++i)
    right[i / 2][i % 2] = load(right_at + swizzled(row, unit % 4 * 2 + i % 2), i / 2 * 8);
#pragma unroll
  for (int slice = 0; slice < 4; ++slice) {
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      u32 words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) words[i] = decode({left[group][i % 2].of[slice], i / 2});
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad)
        mma(Right::Type{}, sums[group][quad], words, right[quad][slice / 2].of + slice % 2 * 2);
    }
  }
}

/// Each warp keeps the sums of its own group, and leaves those of the others in shared memory.
DEVICE void add_up_warps(Sums& sums, const WarpSums& parts, const Consumer& self) {
  const int own = self.warp;
  const auto slot = [&](int group, int behind, int quad) {
    const int index = (group * 3 + behind - 1) * kQuads + quad;
    return shared_at<float4>(kWarpSumsAt + index * 512 + lane() * 16);
  };
  float4 totals[kQuads] = {};
  self.sync_group();  // All have read what lay there: a stage, or the last tile's sums.
#pragma unroll
  for (int i = 0; i < kRowGroups * kQuads; ++i) {
    const int group = i / kQuads, quad = i % kQuads;
    if (group == own) totals[quad] = parts[group][quad];
    if (group != own) *slot(group, (own - group) & 3, quad) = parts[group][quad];
  }
  self.sync_group();
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    auto [x, y, z, w] = totals[quad];
#pragma unroll
    for (int behind = 1; behind < 4; ++behind) {
      const float4 part = own < kRowGroups ? *slot(own, behind, quad) : float4{};
      x += part.x, y += part.y, z += part.z, w += part.w;
    }
    float* const out = sums[0] + 4 * quad;
    out[0] = x, out[1] = y, out[2] = z, out[3] = w;
  }
}

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, const Work& work,
                      Meanwhile meanwhile) {
  WarpSums parts = {};
#pragma unroll 1
  for (int step = work.steps(); step > 0; --step, ring.advance()) {
    ring.wait_until_full();
#pragma unroll
    for (int pair = 0; pair < kChunks; pair += 2) {
      const int chunk = pair + self.warp / 2;
      multiply_half(parts, ring.stage_at() + chunk * kChunkBytes, self.warp % 2);
    }
    fence_async_proxy();
    ring.release_together();
    meanwhile();
  }
  add_up_warps(sums, parts, self);
}

}  // namespace gemmsmith::hopper
