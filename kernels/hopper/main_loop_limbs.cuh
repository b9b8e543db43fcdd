// The main loop for FP32 in limbs. While one chunk multiplies, the next one's Right is split.
#pragma once

#include "hopper/limbs.cuh"
#include "hopper/main_loop.cuh"

namespace gemmsmith::hopper {

DEVICE bool is_finite(float x) { return x - x == 0; }

/// Those that are not finite may owe that, or their sign, to a small limb. FMA decides them.
DEVICE void mend(float (&parts)[4 * kQuads], int left, int right) {
  float witness = 0;
#pragma unroll
  for (int i = 0; i < 4 * kQuads; i += 2) witness = fmaf(parts[i], parts[i + 1], witness);
  if (__builtin_expect(!__any_sync(kAllLanes, !is_finite(witness)), true)) return;
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    float plain[4]{}, *own = parts + 4 * quad;
    add_products<1>(plain, left, right + quad * 8 * 128);
#pragma unroll
    for (int i = 0; i < 4; ++i) own[i] = is_finite(own[i]) ? own[i] : plain[i];
  }
}

template <class Meanwhile>
DEVICE void main_loop(Sums& sums, const Consumer& self, Ring& ring, const Work& work,
                      Meanwhile meanwhile) {
  const int chunks = work.steps() * kChunks;
  const auto chunk_at = [](const Ring& stage, int chunk) {
    return stage.stage_at() + chunk % kChunks * kChunkBytes;
  };
  const auto prepare = [&](const Ring& stage, int chunk) INLINED {
    if (chunk == chunks) return;
    stage.wait_until_full();
    split_right(chunk_at(stage, chunk) + Right::kAt, chunk % 2);
  };
#pragma unroll
  for (int i = 0; i < kSlabs * 4 * kQuads; ++i) sums[i / (4 * kQuads)][i % (4 * kQuads)] = 0;
  // The other warpgroup may still be multiplying the last tile's limbs.
  self.sync_all_groups();
  prepare(ring, 0);
  float parts[4 * kQuads];
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const bool ends_step = (chunk + 1) % kChunks == 0;
    Ring next = ring;
    if (ends_step) next.advance();
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int left = chunk_at(ring, chunk) + Left::kAt + self.slab_row(slab) * 128;
      const LeftLimbs limbs(left);
      if (slab == 0) {
        fence_async_proxy();
        self.sync_all_groups();
      }
      limbs.start_multiplies(parts, chunk % 2);
      if (slab == 0 && ends_step) meanwhile();
      if (slab == 0 && kStages > 1) prepare(next, chunk + 1);
      wait_for_multiplies<0>();
      pin(parts);
      mend(parts, left, chunk_at(ring, chunk) + Right::kAt);
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i) sums[slab][i] += parts[i];
    }
    if (ends_step) {
      fence_async_proxy();
      ring.release_together();
    }
    ring = next;
    if (kStages == 1) prepare(ring, chunk + 1);
  }
}

}  // namespace gemmsmith::hopper
