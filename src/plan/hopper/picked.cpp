#include "plan/hopper/picked.h"

#include <algorithm>
#include <limits>

#include "plan/hopper/candidates.h"
#include "plan/hopper/packed_cost.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

std::int64_t rounds_of(const Matmul& p, const KernelSpec& s, int rows, int sms) {
  const int places =
      std::max(clusters_that_fit(sms, s.cluster_blocks(), s.blocks_per_sm) / rows, 1);
  return ceil_div(ceil_div(p.n, s.b.rows), places);
}

// Of the busiest multiprocessor, in nanoseconds. Blocks that start early gather where there is
// room, so that one has as many as fit, however few there are.
double time_of(const Matmul& p, const KernelSpec& s, int rows, int sms) {
  const Choice& c = s.choice;
  const auto rounds = static_cast<double>(rounds_of(p, s, rows, sms));
  const auto steps = static_cast<double>(ceil_div(ceil_div(p.k, c.tile.k), c.split_k));
  if (c.stages < std::min(rounds * steps, 3.0)) return std::numeric_limits<double>::infinity();

  double chunk = s.b.chunk_bytes / kFitted.packed_rate;
  if (p.packing) {
    // A warpgroup waits about as long as it decodes, which only others can hide.
    const double waits = 1.0 / (s.consumers * s.blocks_per_sm);
    chunk = s.consumers * s.slabs * tile_time(p, s.a.rows, kFitted) * (1 + waits);
  }
  const double step = s.blocks_per_sm * s.chunks * chunk + kFitted.step_pause / s.blocks_per_sm;
  return rounds * (steps * step + kFitted.cluster * (c.split_k > 1 ? 2 : 1));
}

bool suits(const KernelSpec& s, int rows, int sms) {
  // What a quantiser needs to hold a long row.
  constexpr int kLeastRegisters = 72;
  const bool is_one_wave = rows <= clusters_that_fit(sms, s.cluster_blocks(), s.blocks_per_sm);
  return s.a.load == Load::host_map && !s.b.threads_may_load() && is_one_wave &&
         (s.a.format.bits > 8 || s.registers >= kLeastRegisters);
}

// Narrower tiles would leave most of each multiply empty.
std::vector<Tile> tiles_for(const Matmul& p) {
  std::vector<Tile> tiles;
  for (const int n : {48, 64, 80, 96, 112, 128, 256}) {
    for (const int chunks : {1, 2, 4}) tiles.push_back({8, n, chunks * chunk_elements(p)});
  }
  return tiles;
}

}  // namespace

int clusters_of_a_row(const Matmul& p, const KernelSpec& s, int rows, int sms) {
  return static_cast<int>(ceil_div(ceil_div(p.n, s.b.rows), rounds_of(p, s, rows, sms)));
}

std::optional<KernelSpec> plan_picked(const Matmul& p, int rows, int sms, Makers makers) {
  if (!takes(p) || p.a.type == f32) return std::nullopt;
  std::optional<KernelSpec> best;
  double least = std::numeric_limits<double>::infinity();
  Refusal unused;
  for (const Tile& tile : tiles_for(p)) {
    for (const int split : {1, 2, 3, 4, 6, 8}) {
      for (int blocks = 1; blocks <= (p.packing ? 3 : 2); ++blocks) {
        const Choice choice{.tile = tile,
                            .blocks_wanted = blocks,
                            .split_k = split,
                            .swap = true,
                            .picked = true,
                            .makers = makers};
        auto spec = make_spec(p, {}, choice, unused);
        if (!spec || !suits(*spec, rows, sms)) continue;
        const double time = time_of(p, *spec, rows, sms);
        if (time >= least) continue;
        least = time;
        best = std::move(spec);
      }
    }
  }
  return best;
}

}  // namespace gemmsmith::hopper
