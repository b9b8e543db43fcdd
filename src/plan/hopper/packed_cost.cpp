#include "plan/hopper/packed_cost.h"

#include <algorithm>
#include <cmath>

#include "plan/gpu/cost.h"

namespace gemmsmith::hopper {
namespace {

// The tiles of the busiest multiprocessor, if blocks spread evenly. Those of large clusters fill
// the gaps in their group of multiprocessors.
double even_load(const KernelSpec& s, const Grid& g) {
  if (s.cluster_blocks() <= 2 || s.blocks_per_sm == 1) return g.waves;
  constexpr double kSmsOfGroup = 16, kSmsForEachGroup = 17.6;
  const double groups = g.sms / kSmsForEachGroup;
  return tiles_over(tiles_over(g.tiles(), groups) * s.cluster_blocks(), kSmsOfGroup);
}

}  // namespace

// Decoding and multiplying hardly overlap.
double tile_time(const Matmul& p, double rows, const Coefficients& c) {
  const bool is_int4 = p.packing.value().code == Code::int4;
  if (p.a.bits == 8) return (is_int4 ? c.int4_to_fp8 : c.fp4_to_fp8) + rows * c.fp8_row;
  return (is_int4 ? c.int4_to_16 : c.fp4_to_16) + rows * c.row;
}

Bounds packed_bounds(const Matmul& p, const KernelSpec& s, const Grid& g, double steps,
                     const Overheads& overheads, const Coefficients& c) {
  const double even = even_load(s, g), places = s.blocks_per_sm;
  const double rounds = is_ragged(p) ? std::max(even / places, 1.0) : tiles_over(even, places);
  // Blocks that start early gather where there is room, and persistent ones then stay there.
  const double gathering = s.choice.persistent && rounds > 1 ? 1 : c.gathering;
  const double load = even - g.saved + gathering * (rounds * places - even);

  // The warpgroups of a multiprocessor take turns to work, but pause side by side.
  const double work = s.chunks * s.slabs * tile_time(p, g.height * s.a.rows, c);
  const bool refills = rounds * steps > s.choice.stages;
  const double pause = c.step_pause + (refills ? c.refill / std::max(s.choice.stages - 1, 1) : 0);
  const double alone = (rounds - g.saved) * std::max(work + pause, s.chunks * overheads.loads);
  const double step = soft_max(load * s.consumers * work, alone);

  const double start = c.start + c.start_if_full * (1 - g.spare / g.blocks) + overheads.lookup +
                       (s.choice.persistent ? c.persistence : 0);
  const double quads = s.consumers * s.slabs * s.a.rows / 8.0;
  const double end = quads * (s.choice.split_k > 1 ? c.split_quad : c.whole_quad) +
                     (s.cluster_blocks() > 1 ? c.cluster : 0);
  const double restarts = s.choice.persistent ? 0 : (rounds - 1) * c.restart;

  return {.chain = start + steps * step + rounds * end + restarts,
          .memory = load * steps * s.chunks * s.b.chunk_bytes / c.packed_rate + end};
}

}  // namespace gemmsmith::hopper
