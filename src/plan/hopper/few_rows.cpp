#include "plan/hopper/few_rows.h"

#include "plan/gpu/cost.h"

namespace gemmsmith::hopper {

Bounds few_rows_bounds(const Matmul& p, const KernelSpec& s, const Grid& g, double steps,
                       const Overheads& overheads, const Coefficients& c) {
  // The bytes of one step. Weights are decoded in whole groups of rows.
  const double a_bytes = s.a.lines() * s.chunks * kLineBytes;
  const double b_bytes = s.b.lines() * s.chunks * kLineBytes;
  const double decoded = 16 * s.row_groups() * s.chunks * kLineBytes;
  // The share of the next kernel's blocks that start while this one runs.
  const double beside = g.spare / g.blocks;

  // The blocks of a multiprocessor take turns to decode, but wait for their rings side by side.
  const double work = decoded / c.decode_rate + a_bytes / c.a_rate;
  const double step = soft_max(g.sharing * work, c.least_step + s.chunks * overheads.loads);
  const double start = c.launch + c.launch_if_full * (1 - beside) + overheads.lookup +
                       g.blocks * s.early_steps * b_bytes / c.queue_rate;
  const double end = c.quad * s.row_groups() * s.a.rows / 8;

  const double of_chip = g.products * p.n * p.k;
  const double of_sm = g.rounds * g.sharing * steps * (b_bytes + c.a_from_l2 * a_bytes);
  double stalls = g.waves == 1 ? c.crowding * beside : 0;
  if (g.rounds * steps > s.choice.stages) stalls += c.short_ring / (g.sharing * s.choice.stages);

  return {
      .chain = start + g.rounds * (steps * step + end) + (g.rounds - 1) * overheads.gap,
      .memory = soft_max(of_chip / c.memory_rate, of_sm / c.sm_memory_rate) * (1 + stalls) + end};
}

}  // namespace gemmsmith::hopper
