#include "plan/hopper/expert_cost.h"

#include <algorithm>

#include "plan/gpu/cost.h"

namespace gemmsmith::hopper {

Bounds packed_expert_bounds(const Matmul& p, const KernelSpec& s, const Grid& g, double steps,
                            const Coefficients& c) {
  const Choice& choice = s.choice;
  const double places = s.blocks_per_sm, blocks = g.tiles() * s.cluster_blocks();
  const double tail = choice.persistent ? c.expert_tail : c.expert_tail_if_dealt;
  const double load = std::max(blocks / g.sms + tail, 1.0), rounds = std::max(load / places, 1.0);

  // Of one warpgroup.
  const double rows = g.height * s.a.rows, quads = s.slabs * rows / 8;
  const double decoding = p.packing.value().code == Code::int4 ? c.expert_int4 : c.expert_fp4;
  const double work = s.chunks * s.slabs * (decoding + rows * c.expert_row);

  // What a block takes of its multiprocessor.
  const double step = s.consumers * (work + c.expert_step);
  const double stores = s.staging_buffers > 0 ? 0 : quads * c.expert_quad;
  const double end = s.consumers * (c.expert_tile + stores);

  // What it waits, which other blocks can fill.
  const double pause = c.expert_refill / std::max(choice.stages - 1, 1);
  const double gap = choice.persistent ? c.expert_next_tile : c.expert_restart;

  const double time =
      soft_max(load * (steps * step + end), rounds * (steps * (work + pause) + gap));
  const double bytes = blocks * steps * s.chunks * s.b.chunk_bytes * g.products / g.down;
  return {.chain = c.expert_start + time, .memory = bytes / c.expert_memory_rate};
}

double expert_stalls(const KernelSpec& s, const Grid& g, double chunks_ahead,
                     const Coefficients& c) {
  return c.expert_chunk * (s.chunks - 1) + c.expert_block * (s.blocks_per_sm - 1) +
         c.expert_short_ring / chunks_ahead / s.blocks_per_sm +
         (s.choice.split_k > 1 ? c.expert_split_wave * (g.waves - 1) : 0);
}

}  // namespace gemmsmith::hopper
