// Times are in nanoseconds. The coefficients were fitted to 13,400 timings on an H100 SXM, of many
// schedules on the layers of several models, weighted towards ranking the best first. Those for
// exact FP32 and for unaligned operands are counted from their instructions instead. Those for
// decoding and for the loads of experts are in coefficients.h.
#include "plan/hopper/cost.h"

#include <algorithm>
#include <cmath>

#include "core/matmul.h"
#include "plan/hopper/expert_cost.h"
#include "plan/hopper/packed_cost.h"

namespace gemmsmith::hopper {
namespace {

double resident_clusters(int sms, int max_sms, int blocks) {
  const int fit = clusters_that_fit(sms, blocks);
  return std::max(max_sms > 0 ? std::min(fit, max_sms / blocks) : fit, 1);
}

// What a row of a chunk costs to bring in.
double row_time(const Matmul& p, const Side& side) {
  constexpr double kByTma = 0.111, kByThreads = 1.15, kByWords = 2, kByElements = 8;
  constexpr double kOfOwnAddress = 0.199;
  if (side.load != Load::unaligned) return side.load == Load::aligned ? kByThreads : kByTma;
  if (side.transposed && !side.mn_major) return kByElements;
  // Where only the device knows an address, it is most likely aligned.
  return has_own_addresses(p) ? kOfOwnAddress : kByWords;
}

// Rows across two cache lines make TMA itself the limit. Blocks that share a tile share this work.
double straddling_time(const KernelSpec& s, double a_rows) {
  constexpr double kRow = 2.58;
  return kRow * ((s.a.straddles ? a_rows * s.a.boxes / s.a.sharers : 0) +
                 (s.b.straddles ? 1.0 * s.b.lines() / s.b.sharers : 0));
}

bool scales_each_column(const Matmul& p, const KernelSpec& s) {
  return is_block_scaled(p) && s.right().scale_span == 1;
}

double scales_along_right(const Matmul& p, const KernelSpec& s) {
  const bool few = is_block_scaled(p) && !scales_each_column(p, s);
  return few ? tiles_over(s.right().rows, s.right().scale_span) : 0;
}

// The rows that Right lacks to keep the tensor cores busy.
int narrowness(const KernelSpec& s) { return std::max(128 - s.right().rows, 0); }

// What it takes to get one chunk of one slab to the multiply.
double slab_time(const KernelSpec& s, const Coefficients& c) {
  constexpr double kSlab = 21.3, kNarrow = 0.166;
  // A narrow multiply is bound by reading its slab from shared memory, or by decoding it.
  return kSlab + (s.multiply == Multiply::decoded ? c.decoded_slab : kNarrow) * narrowness(s);
}

// The part of a chunk in which its warpgroup leaves the tensor cores idle.
double waits_in_chunk(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  constexpr double kStep = 6.3, kDrain = 6.58, kScale = 0.398, kScalesOfColumns = 46.3,
                   kScaleOfColumn = 0.485;
  double slab = kScale * scales_along_right(p, s);
  if (scales_each_column(p, s)) slab += kScalesOfColumns + kScaleOfColumn * s.right().rows;
  if (s.scratch > 0) slab += kDrain * s.parts / s.scratch;
  // A lone warpgroup has no other to fill its pauses.
  constexpr double kAlone = 0.377;
  if (s.consumers == 1 && s.right().rows > 128) slab += kAlone * s.right().rows;
  // Nor is anything in flight from one promoted step to the next.
  constexpr double kPromotedStep = 48.9;
  double step = s.scratch > 0 ? kPromotedStep : kStep;
  // Only a wide multiply, or another warpgroup's, hides decoding.
  if (s.multiply == Multiply::decoded) {
    step += c.decoded_step * narrowness(s);
    if (s.consumers == 1) slab += c.decoded_alone;
  }
  return s.slabs * slab + step / s.chunks;
}

double energy_of_chunk(const Matmul& p, const KernelSpec& s) {
  constexpr double kMultiply = 0.528, kPromote = 0.0319, kApplyScale = 0.0816, kFormScale = 1.03;
  constexpr double kScale = 7.13, kLoadRow = 0.108;
  double column = kMultiply;
  if (s.scratch > 0) column += kPromote;
  if (is_block_scaled(p)) column += kApplyScale;
  if (scales_each_column(p, s)) column += kFormScale;
  return s.consumers * s.slabs * (column * s.right().lines() + kScale * scales_along_right(p, s)) +
         kLoadRow * (s.a.lines() + s.b.lines());
}

double owned_quads(const KernelSpec& s) {
  return s.slabs * s.right().rows / 8.0 / s.choice.split_k;
}

// Straight from registers, such results reach memory in the smallest runs.
bool stores_slowly(const Matmul& p, const KernelSpec& s) {
  return s.choice.swap ? is_gated(p) && s.a.rows > 64 : p.d.bytes(1) == 4;
}

// Neighbouring runs of results may write parts of the same line, or even of the same sector.
double sharing_cost(int run_bytes, double of_line, double of_sector) {
  return (run_bytes % 128 ? of_line : 0) + (run_bytes % 32 ? of_sector : 0);
}

// Where each product has its own addresses, they are read first, and perhaps made into maps.
double lookup_time(const Matmul& p, const KernelSpec& s) {
  constexpr double kTable = 608, kMaps = 733;
  return (has_own_addresses(p) ? kTable : 0) + (s.a.builds_maps() || s.b.builds_maps() ? kMaps : 0);
}

double split_time(const KernelSpec& s) {
  constexpr double kSplit = 13.6, kSwappedQuad = 73.7, kQuad = 98.2;
  const double quads = s.consumers * s.slabs * s.right().rows / 8.0;
  return s.choice.split_k > 1 ? kSplit + (s.choice.swap ? kSwappedQuad : kQuad) * quads : 0;
}

double gap_between_tiles(const Matmul& p, const KernelSpec& s) {
  constexpr double kNextTile = 224, kNextBlock = 1240;
  constexpr double kSubtile = 168, kWaitForBuffer = 83.6, kQuad = 28, kSlowQuad = 44.5;
  double store = 0;
  if (s.staging_buffers > 0) {
    const int at_once = s.subtiles() - s.held_subtiles;
    store = kSubtile * s.subtiles() + (at_once > s.staging_buffers ? kWaitForBuffer * at_once : 0);
  } else {
    store = (stores_slowly(p, s) ? kSlowQuad : kQuad) * owned_quads(s);
  }
  // A new cluster starts only when the last one has left all of its multiprocessors.
  constexpr double kNextCluster = 3620;
  const double restart = s.choice.split_k > 1 ? kNextCluster : kNextBlock;
  return store + (s.choice.persistent ? kNextTile : restart) + lookup_time(p, s) + split_time(s);
}

double end_of_last_tile(const Matmul& p, const KernelSpec& s) {
  constexpr double kSlowQuad = 48.8, kSubtile = 298, kQuad = 7.18, kCluster = 446,
                   kPersistent = 124;
  const double quad = stores_slowly(p, s) ? kSlowQuad : kQuad;
  double time = s.staging_buffers > 0 ? kSubtile * s.subtiles() : quad * owned_quads(s);
  if (s.cluster_blocks() > 1) time += kCluster;
  if (s.choice.persistent) time += kPersistent;
  constexpr double kSharedLine = 113, kSharedSector = 69.4;
  time += sharing_cost(s.columns() * p.d.bytes(1), kSharedLine, kSharedSector);
  return time + split_time(s);
}

// The chunks that are on their way while one is in use. Steps that overlap keep a stage longer.
double chunks_ahead(const KernelSpec& s) {
  constexpr double kKeptForOverlap = 0.751;
  return std::max(s.choice.stages - 1 - (s.steps_overlap ? kKeptForOverlap : 0), 1.0) * s.chunks;
}

}  // namespace

CostModel::CostModel(const Matmul& problem, const Options& options, const KernelSpec& spec, int sms,
                     const Coefficients& coefficients)
    : problem_(problem),
      spec_(spec),
      coefficients_(coefficients),
      sms_(sms),
      clusters_(resident_clusters(sms, options.max_sms, spec.cluster_blocks())),
      steps_(tiles_over(std::max(tiles_over(problem.k, spec.choice.tile.k), 1.0),
                        spec.choice.split_k)),
      chunk_waits_(waits_in_chunk(problem, spec, coefficients)),
      gap_(gap_between_tiles(problem, spec)),
      tail_(end_of_last_tile(problem, spec)),
      chunk_energy_(energy_of_chunk(problem, spec)) {
  constexpr double kColumn = 0.927, kColumnByFma = 16;
  const double column = spec.multiply == Multiply::fma ? kColumnByFma : kColumn;
  chunk_multiplies_ = spec.consumers * spec.slabs * column * spec.right().lines();
  chunk_work_ = spec.consumers * spec.slabs * slab_time(spec, coefficients) +
                row_time(problem, spec.b) * spec.b.lines();
}

Grid CostModel::grid_at(double m) const {
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  const auto [rows, products, down] = expected_rows(p, m, s.span_m());
  Grid g{.tile_rows = std::min<double>(s.a.rows, m),
         .rows = rows,
         .products = products,
         .down = down,
         .across = std::max(tiles_over(p.n, s.span_n()), 1.0),
         .sms = sms_};
  g.waves = expected_waves(p, g.tiles(), clusters_);
  g.busy = std::min(g.tiles(), clusters_) * s.cluster_blocks() / sms_;
  g.sharing = std::min<double>(s.blocks_per_sm, g.waves);

  const double room = clusters_ * s.blocks_per_sm;
  g.rounds = expected_waves(p, g.tiles(), room);
  g.blocks = (s.choice.persistent ? std::min(g.tiles(), room) : g.tiles()) * s.cluster_blocks();
  g.spare = std::clamp(room - g.tiles(), 0.0, g.tiles()) * s.cluster_blocks();
  g.crowds = s.blocks_per_sm > 1 && g.spare > 0 && !is_ragged(p);

  if (s.a.is_elastic() && !is_ragged(p)) {
    const Recut recut = s.recut(std::llround(m), p.n, std::llround(clusters_));
    g.saved = recut.rounds * (1 - 1.0 * s.a.fewest_rows / s.a.rows);
  } else if (s.a.is_elastic() && g.has_few_tiles_each()) {
    const double even = rows / down / s.b.sharers + s.a.row_step / 2.0;
    g.tile_rows = std::clamp<double>(even, s.a.fewest_rows, s.a.rows);
    g.height = g.tile_rows / s.a.rows;
  }
  return g;
}

double CostModel::chain(const Grid& g) const {
  // A launch is quicker where it leaves room for the next one's blocks to wait in.
  constexpr double kLaunch = 449, kLaunchIfFull = 779, kBlock = 2.17;
  constexpr double kRefill = 139, kCrowding = 0.253;
  const KernelSpec& s = spec_;
  const double launch =
      kLaunch + kLaunchIfFull * g.busy * g.sharing / s.blocks_per_sm + kBlock * g.blocks;
  const bool refills = steps_ * g.waves > s.choice.stages;
  const double waits = chunk_waits_ + (refills ? kRefill / chunks_ahead(s) : 0);
  const double work = (chunk_work_ + g.height * chunk_multiplies_ +
                       row_time(problem_, s.a) * g.tile_rows * s.a.boxes) *
                      (g.crowds ? 1 + kCrowding : 1);
  const double chunk = std::max(work + waits / g.sharing, straddling_time(s, g.tile_rows));
  // Nothing overlaps the first stage's arrival.
  constexpr double kFirstRow = 0.172;
  double first = kFirstRow * s.chunks * (g.tile_rows * s.a.boxes + s.b.lines());
  // It comes later where several blocks ask for the same lines of B at once.
  constexpr double kContended = 548, kContendedRow = 0.0774;
  const double asked = std::min<double>(steps_, s.choice.stages) * s.chunks * s.b.lines();
  if (g.shares_b()) first += kContended + kContendedRow * asked;
  // Nor does anything overlap the last wave's results.
  constexpr double kLastResult = 0.0297;
  const double last = tail_ + kLastResult * g.busy * g.tile_rows * s.b.rows / s.choice.split_k;
  return launch + first + lookup_time(problem_, s) +
         (g.waves - g.saved) * steps_ * s.chunks * chunk +
         (g.waves - g.sharing) * gap_ / g.sharing + last;
}

double CostModel::bytes(const Grid& g) const {
  constexpr double kKeptInL2 = 0.0495, kReadAgain = 0.213, kUnusedRow = 0.0078;
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  // All is counted in rows of A, of which a row of B may be only a part.
  const double b_rows = 1.0 * p.n * p.b.bits / p.a.bits;
  const double line = p.a.bytes(p.k), lines = g.rows + g.products * b_rows;
  double total = line * lines / p.inner_batch + g.rows * d_columns(p, p.n) * p.d.bytes(1);
  if (is_batch(p)) {
    const double loaded = g.rows * g.across * s.a.sharers + g.down * s.b.sharers * b_rows;
    total += kReadAgain * line * (loaded - lines / p.inner_batch);
  } else if (g.shares_b()) {
    total *= 1 + kKeptInL2;
  }
  if (is_ragged(p)) {
    const double unused = std::max(g.down * s.span_m() * g.height - g.rows, 0.0);
    total += kUnusedRow * line * unused * g.across * s.a.sharers;
    // An expert's later tiles may find that its weights have left L2.
    constexpr double kExpertAgain = 0.0368;
    total += kExpertAgain * line * std::max(g.down - g.products, 0.0) * b_rows;
  }
  return total;
}

double CostModel::memory(const Grid& g) const {
  constexpr double kRate = 3250, kRateOfSm = 43.1;
  constexpr double kShortRing = 0.105, kRestarts = 0.0434, kCrowding = 0.164, kCopiedScale = 0.0164;
  const KernelSpec& s = spec_;
  const bool restarts = !s.choice.persistent && g.waves > s.blocks_per_sm;
  double stalls = (kShortRing / chunks_ahead(s) + (restarts ? kRestarts : 0)) / s.blocks_per_sm;
  if (g.crowds) stalls += kCrowding;
  if (is_block_scaled(problem_)) stalls += kCopiedScale * s.copied_scales() / s.b.rows;
  const bool of_experts = problem_.ragged == Ragged::m_runs;
  if (of_experts) stalls = expert_stalls(s, g, chunks_ahead(s), coefficients_);
  const double speedup = of_experts ? coefficients_.expert_memory_rate / kRate : 1;
  const double blocks = g.tiles() * s.cluster_blocks() / g.waves;

  // Memory idles from one kernel's last load to the next one's first, unless spare blocks of that
  // one load their weights meanwhile.
  constexpr double kIdle = 135, kIdleInTail = 0.635, kIdleOfRow = 6.05, kIdleBehindA = 91.5;
  constexpr double kMostFilled = 0.898, kBytesToFill = 5.54e+06;
  const double idle = kIdle + kIdleInTail * tail_ * g.busy + kIdleOfRow * s.b.rows +
                      (s.a.rows > 32 ? kIdleBehindA : 0);
  const double early = g.spare * s.early_steps * s.chunks * s.b.lines() * kLineBytes;
  const double filled = is_single(problem_) ? kMostFilled * std::min(early / kBytesToFill, 1.0) : 0;
  return bytes(g) * soft_max(1 / kRate, 1 / (kRateOfSm * blocks)) * (1 + stalls) / speedup +
         idle * (1 - filled);
}

double CostModel::power(const Grid& g) const {
  constexpr double kResultByte = 5.87e-5, kSharedLine = 2.44, kSharedSector = 1.19;
  // Unswapped, one warpgroup has all of a product's ragged end to store.
  constexpr double kUnevenEnds = 0.121;
  // Over many long tiles, blocks drift too far apart to share B in L2, unless they load it as one.
  constexpr double kDrift = 0.0899, kRaggedDrift = 0.418;
  // A multicast gains nothing from a block that has few rows.
  constexpr double kRaggedMulticast = 0.387;
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  const bool drifts = s.b.sharers == 1 && g.waves > 4 && p.b.bytes(p.k) > 4096;
  double waste = drifts ? kDrift : 0;
  if (is_ragged(p) && !s.choice.swap) waste += kUnevenEnds;
  if (is_ragged(p) && s.cluster_blocks() == 1 && !g.has_few_tiles_each()) waste += kRaggedDrift;
  if (is_ragged(p) && s.cluster_blocks() > 1) waste += kRaggedMulticast;
  const double chunks = g.tiles() * s.cluster_blocks() * steps_ * s.chunks / sms_;

  // What is written at once: a row of the tile, or only 8 of its results if they go out transposed.
  const int out = p.d.bytes(1);
  const int run = (s.choice.swap && s.staging_buffers == 0 && is_gated(p) ? 8 : s.columns()) * out;
  const double partial = sharing_cost(run, kSharedLine, kSharedSector);
  return chunks * g.height * chunk_energy_ * (1 + waste) +
         kResultByte * g.rows * d_columns(p, p.n) * out * (1 + partial);
}

Bounds CostModel::bounds(const Grid& g) const {
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  if (!s.warps_divide_k() && !p.packing) return {chain(g), memory(g), power(g)};
  if (p.packing && p.ragged == Ragged::m_runs) {
    return packed_expert_bounds(p, s, g, steps_, coefficients_);
  }
  const double rows = row_time(p, s.a) * s.a.lines() + row_time(p, s.b) * s.b.lines();
  const double loads = std::max(rows, straddling_time(s, g.tile_rows));
  return (p.packing ? packed_bounds : few_rows_bounds)(
      p, s, g, steps_, {lookup_time(p, s), loads, gap_}, coefficients_);
}

Estimate CostModel::at(std::int64_t m) const {
  const Grid g = grid_at(std::max<double>(m, 1));
  const auto [steps, loads, energy] = bounds(g);
  return {.microseconds = soft_max(steps, loads, energy) / 1000,
          .tiles = g.tiles() * spec_.choice.cluster,
          .sms = g.busy * sms_,
          .bound = loads > std::max(steps, energy) ? "memory"
                   : energy > steps                ? "power"
                                                   : "the time that a multiprocessor takes"};
}

}  // namespace gemmsmith::hopper
