#include "plan/hopper/packed_cost.h"

#include <algorithm>
#include <cmath>

#include "plan/gpu/cost.h"

namespace gemmsmith::hopper {
namespace {

// What one tile of weights takes of its multiprocessor. Decoding and multiplying hardly overlap.
double tile_time(const Matmul& p, const KernelSpec& s, const Grid& g, const Coefficients& c) {
  const bool is_int4 = p.packing.value().code == Code::int4, is_fp8 = p.a.bits == 8;
  const double decode = is_fp8    ? (is_int4 ? c.int4_to_fp8 : c.fp4_to_fp8)
                        : is_int4 ? c.int4
                                  : c.fp4;
  const double column = (is_fp8 ? c.fp8_column : c.column) + c.promoted_column * s.sum_groups;
  return decode + g.height * s.a.rows * column + (s.scratch == 1 ? c.one_run : 0);
}

// The tiles of the busiest multiprocessor. Blocks of large clusters fill the gaps in a group.
double load_of(const KernelSpec& s, const Grid& g) {
  constexpr double kGroup = 16, kSmsForEach = 17.6;
  if (s.cluster_blocks() <= 2 || s.blocks_per_sm == 1) return g.waves;
  return tiles_over(tiles_over(g.tiles(), g.sms / kSmsForEach) * s.cluster_blocks(), kGroup);
}

}  // namespace

Bounds packed_bounds(const Matmul& p, const KernelSpec& s, const Grid& g, double steps,
                     const Overheads& overheads, const Coefficients& c) {
  const double load = load_of(s, g) - g.saved;
  const double rounds = std::max(
      is_ragged(p) ? load / s.blocks_per_sm : tiles_over(load, s.blocks_per_sm) - g.saved, 1.0);
  // The bytes of one step.
  const double a_bytes = s.chunks * s.a.boxes * g.tile_rows * kLineBytes;
  const double b_bytes = s.chunks * s.b.chunk_bytes;
  // The share of the next kernel's blocks that start while this one runs.
  const double beside = g.spare / g.blocks;

  // The warpgroups of a multiprocessor take turns to work, but pause side by side.
  const double work = s.chunks * s.slabs * tile_time(p, s, g, c);
  const double pauses = s.chunks * s.slabs * c.packed_pause + c.packed_step +
                        c.packed_refill / std::max(s.choice.stages - 1, 1) *
                            (rounds * steps > s.choice.stages ? 1 : 0);
  const double busy = load * (s.consumers * work + c.packed_turn) *
                      (g.crowds && s.cluster_blocks() > 2 ? 1 + c.packed_crowding : 1);
  const double step = soft_max(busy, rounds * std::max(work + pauses, s.chunks * overheads.loads));

  const double start = c.packed_launch + c.packed_launch_if_full * (1 - beside) + overheads.lookup +
                       (a_bytes + b_bytes * (1 - beside)) * g.sharing / c.first_stage_rate +
                       c.packed_block * g.blocks;
  const double quads = s.consumers * s.slabs * s.a.rows / 8.0;
  const double end = quads * (s.choice.split_k > 1 ? c.split_quad : c.packed_quad) +
                     c.packed_peer * (s.choice.split_k - 1) +
                     (s.cluster_blocks() > 1 ? c.packed_cluster : 0);
  const double restart = s.choice.persistent ? 0 : c.packed_restart;

  const double of_chip = g.products * PackedForm(p.packing.value()).bytes(p.n, p.k);
  const double of_sm = load * steps * (b_bytes + c.packed_a * a_bytes);
  return {.chain = start + steps * step * (s.choice.cluster > 1 ? 1 + c.packed_multicast : 1) +
                   rounds * end + (rounds - 1) * restart,
          .memory = soft_max(of_chip / c.packed_rate, of_sm / c.packed_sm_rate) + end};
}

}  // namespace gemmsmith::hopper
