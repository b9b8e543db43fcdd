// Times are in nanoseconds. The coefficients are a least-squares fit to 10,000 timings on an H100
// SXM, of many schedules on the layers of several models, weighted towards ranking the best first.
// A few were then adjusted to mend wrong choices. Those for exact FP32 and for unaligned operands
// are counted from their instructions instead.
#include "plan/hopper/cost.h"

#include <algorithm>
#include <cmath>

#include "core/types.h"

namespace gemmsmith::hopper {
namespace {

// A cluster lies within one group of 16 or more multiprocessors, and the last group is short.
double resident_clusters(int sms, int max_sms, int blocks) {
  const int in_a_group = 16 / blocks;
  const int fit = blocks <= 2 ? sms / blocks : sms * in_a_group * 10 / 176;
  return std::max(max_sms > 0 ? std::min(fit, max_sms / blocks) : fit, 1);
}

// What a row of a chunk costs to bring in.
double row_time(const Problem& p, const Side& side) {
  constexpr double kByTma = 0.35, kByThreads = 0.46, kByWords = 2, kByElements = 8;
  if (side.load != Load::unaligned) return side.load == Load::aligned ? kByThreads : kByTma;
  if (side.transposed && size_of(p.a) != 2) return kByElements;
  // Where only the device knows an address, it is most likely aligned.
  return has_own_addresses(p) ? kByThreads : kByWords;
}

// Rows across two cache lines make TMA itself the limit. Blocks that share a tile share this work.
double straddling_time(const KernelSpec& s, double a_rows) {
  constexpr double kRow = 3;
  return kRow * ((s.a.straddles ? a_rows / s.a.sharers : 0) +
                 (s.b.straddles ? 1.0 * s.b.rows / s.b.sharers : 0));
}

bool scales_each_column(const Problem& p, const KernelSpec& s) {
  return is_block(p.scaling) && s.right().scale_span == 1;
}

double scales_along_right(const Problem& p, const KernelSpec& s) {
  const bool few = is_block(p.scaling) && !scales_each_column(p, s);
  return few ? tiles_over(s.right().rows, s.right().scale_span) : 0;
}

// The part of a chunk in which its warpgroup leaves the tensor cores idle.
double waits_in_chunk(const Problem& p, const KernelSpec& s) {
  constexpr double kStep = 9, kDrain = 36, kScale = 2.1, kScaleOfColumn = 0.5;
  double slab = kScale * scales_along_right(p, s);
  if (scales_each_column(p, s)) slab += kScaleOfColumn * s.right().rows;
  if (s.scratch > 0) slab += kDrain / s.scratch;
  // A lone warpgroup has no other to fill its pauses.
  constexpr double kAlone = 0.3;
  if (s.consumers == 1 && s.right().rows > 128) slab += kAlone * s.right().rows;
  return s.slabs * slab + kStep / s.chunks;
}

double energy_of_chunk(const Problem& p, const KernelSpec& s) {
  constexpr double kMultiply = 0.895, kPromote = 0.135, kApplyScale = 0.12, kFormScale = 0.9;
  constexpr double kScale = 1.7, kLoadRow = 0.1;
  double column = kMultiply;
  if (s.scratch > 0) column += kPromote;
  if (is_block(p.scaling)) column += kApplyScale;
  if (scales_each_column(p, s)) column += kFormScale;
  return s.consumers * s.slabs * (column * s.right().rows + kScale * scales_along_right(p, s)) +
         kLoadRow * (s.a.rows + s.b.rows);
}

double owned_quads(const KernelSpec& s) {
  return s.slabs * s.right().rows / 8.0 / s.choice.split_k;
}

double map_time(const KernelSpec& s) { return s.a.builds_maps() || s.b.builds_maps() ? 770 : 0; }

double split_time(const KernelSpec& s) {
  constexpr double kSplit = 110, kQuad = 60;
  return s.choice.split_k > 1 ? kSplit + kQuad * s.consumers * s.slabs * s.right().rows / 8 : 0;
}

double gap_between_tiles(const Problem& p, const KernelSpec& s) {
  constexpr double kNextTile = 94, kNextBlock = 420;
  constexpr double kPatch = 140, kWaitForBuffer = 590, kQuad = 16, kWideQuad = 87;
  double store = 0;
  if (s.staging_buffers > 0) {
    const int at_once = s.patches() - s.held_patches;
    store = kPatch * s.patches() + (at_once > s.staging_buffers ? kWaitForBuffer * at_once : 0);
  } else {
    const bool wide = size_of(p.d.value_or(p.a)) == 4 && !s.choice.swap;
    store = (wide ? kWideQuad : kQuad) * owned_quads(s);
  }
  // A new cluster starts only when the last one has left all of its multiprocessors.
  constexpr double kNextCluster = 3000;
  const double restart = s.choice.split_k > 1 ? kNextCluster : kNextBlock;
  return store + (s.choice.persistent ? kNextTile : restart) + map_time(s) + split_time(s);
}

double end_of_last_tile(const KernelSpec& s) {
  constexpr double kPatch = 200, kQuad = 39, kCluster = 146, kPersistent = 163;
  double time = s.staging_buffers > 0 ? kPatch * s.patches() : kQuad * owned_quads(s);
  if (s.cluster_blocks() > 1) time += kCluster;
  if (s.choice.persistent) time += kPersistent;
  return time + split_time(s);
}

// The chunks that are on their way while one is in use.
double chunks_ahead(const KernelSpec& s) { return std::max(s.choice.stages - 1, 1) * s.chunks; }

}  // namespace

/// Tiles are counted in clusters. Where only the device knows the sizes, these are expected values.
struct CostModel::Grid {
  /// The rows of A in a tile and in all, and the products that have any.
  double tile_rows, rows, products;
  double down, across, waves;
  /// The share of the multiprocessors in use, and the blocks that each has at once.
  double busy, sharing;

  [[nodiscard]] double tiles() const { return down * across; }
};

CostModel::CostModel(const Problem& problem, const Options& options, const KernelSpec& spec,
                     int sms)
    : problem_(problem),
      spec_(spec),
      sms_(sms),
      clusters_(resident_clusters(sms, options.max_sms, spec.cluster_blocks())),
      steps_(tiles_over(std::max(tiles_over(problem.k, spec.choice.tile.k), 1.0),
                        spec.choice.split_k)),
      chunk_waits_(waits_in_chunk(problem, spec)),
      gap_(gap_between_tiles(problem, spec)),
      tail_(end_of_last_tile(spec)),
      chunk_energy_(energy_of_chunk(problem, spec)) {
  constexpr double kSlab = 21, kColumn = 0.86, kColumnByFma = 16;
  const double column = problem.a == f32 ? kColumnByFma : kColumn;
  chunk_work_ = spec.consumers * spec.slabs * (kSlab + column * spec.right().rows) +
                row_time(problem, spec.b) * spec.b.rows;
}

CostModel::Grid CostModel::grid_at(double m) const {
  const Problem& p = problem_;
  const auto [rows, products, down] = expected_rows(p, m, spec_.span_m());
  Grid g{.tile_rows = std::min<double>(spec_.a.rows, m),
         .rows = rows,
         .products = products,
         .down = down,
         .across = std::max(tiles_over(p.n, spec_.span_n()), 1.0),
         .waves = 0,
         .busy = 0,
         .sharing = 0};
  g.waves = expected_waves(p, g.tiles(), clusters_);
  g.busy = std::min(g.tiles(), clusters_) * spec_.cluster_blocks() / sms_;
  g.sharing = std::min<double>(spec_.blocks_per_sm, g.waves);
  return g;
}

double CostModel::chain(const Grid& g) const {
  // A launch is quicker where it leaves room for the next one's blocks to wait in.
  constexpr double kLaunch = 1210, kLaunchIfFull = 810, kRefill = 150;
  const double launch = kLaunch + kLaunchIfFull * g.busy * g.sharing / spec_.blocks_per_sm;
  const bool refills = steps_ * g.waves > spec_.choice.stages;
  const double waits = chunk_waits_ + (refills ? kRefill / chunks_ahead(spec_) : 0);
  const double work = chunk_work_ + row_time(problem_, spec_.a) * g.tile_rows;
  const double chunk = std::max(work + waits / g.sharing, straddling_time(spec_, g.tile_rows));
  return launch + map_time(spec_) + g.waves * steps_ * spec_.chunks * chunk +
         (g.waves - 1) * gap_ / g.sharing + tail_;
}

double CostModel::memory(const Grid& g) const {
  constexpr double kRate = 3340, kRateOfSm = 51.5;
  constexpr double kKeptInL2 = 0.1, kReadAgain = 0.15, kShortRing = 0.29, kRestarts = 0.085;
  constexpr double kUnusedRow = 0.01;
  // Memory idles from one kernel's last load to the next one's first.
  constexpr double kIdle = 770, kIdleInTail = 1.15, kIdleBehindA = 200;
  const Problem& p = problem_;
  const KernelSpec& s = spec_;
  const double line = p.k * size_of(p.a), lines = g.rows + g.products * p.n;
  double bytes =
      line * lines / p.inner_batch + g.rows * d_columns(p, p.n) * size_of(p.d.value_or(p.a));
  if (is_batch(p)) {
    const double loaded = g.rows * g.across * s.a.sharers + g.down * s.b.sharers * p.n;
    bytes += kReadAgain * line * (loaded - lines / p.inner_batch);
  } else if (g.down > 1.01 * g.products) {
    bytes *= 1 + kKeptInL2;
  }
  if (is_ragged(p))
    bytes += kUnusedRow * line * (g.down * s.span_m() - g.rows) * g.across * s.a.sharers;
  const bool restarts = !s.choice.persistent && g.waves > s.blocks_per_sm;
  const double stalls =
      (kShortRing / chunks_ahead(s) + (restarts ? kRestarts : 0)) / s.blocks_per_sm;
  const double blocks = g.tiles() * s.cluster_blocks() / g.waves;
  return bytes * soft_max(1 / kRate, 1 / (kRateOfSm * blocks)) * (1 + stalls) + kIdle +
         kIdleInTail * tail_ * g.busy + (s.a.rows > 32 ? kIdleBehindA : 0);
}

double CostModel::power(const Grid& g) const {
  constexpr double kResultByte = 9.4e-5, kSharedLine = 0.93, kSharedSector = 1.6;
  // Unswapped, one warpgroup has all of a product's ragged end to store.
  constexpr double kUnevenEnds = 0.25;
  // Over many long tiles, blocks drift too far apart to share B in L2, unless they load it as one.
  constexpr double kDrift = 0.05;
  const Problem& p = problem_;
  const KernelSpec& s = spec_;
  const bool drifts = s.b.sharers == 1 && g.waves > 4 && p.k * size_of(p.a) > 4096;
  const double waste = (is_ragged(p) && !s.choice.swap ? kUnevenEnds : 0) + (drifts ? kDrift : 0);
  const double chunks = g.tiles() * s.cluster_blocks() * steps_ * s.chunks / sms_;

  // What is written at once: a row of the tile, or only 8 of its results if they go out transposed.
  const int out = size_of(p.d.value_or(p.a));
  const int run = (s.choice.swap && s.staging_buffers == 0 && is_gated(p) ? 8 : s.columns()) * out;
  const double partial = (run % 128 ? kSharedLine : 0) + (run % 32 ? kSharedSector : 0);
  return chunks * chunk_energy_ * (1 + waste) +
         kResultByte * g.rows * d_columns(p, p.n) * out * (1 + partial);
}

Estimate CostModel::at(std::int64_t m) const {
  const Grid g = grid_at(std::max<double>(m, 1));
  const double steps = chain(g), bytes = memory(g), energy = power(g);
  return {.microseconds = soft_max(steps, bytes, energy) / 1000,
          .tiles = g.tiles() * spec_.choice.cluster,
          .sms = g.busy * sms_,
          .bound = bytes > std::max(steps, energy) ? "memory"
                   : energy > steps                ? "power"
                                                   : "the time that a multiprocessor takes"};
}

}  // namespace gemmsmith::hopper
