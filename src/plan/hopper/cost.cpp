// Times are in nanoseconds.
#include "plan/hopper/cost.h"

#include <algorithm>
#include <cmath>

#include "core/matmul.h"
#include "plan/hopper/expert_cost.h"
#include "plan/hopper/packed_cost.h"

namespace gemmsmith::hopper {
namespace {

// Between `soft_max` and the maximum.
double sharp_max(auto... terms) { return std::sqrt(soft_max((terms * terms)...)); }

double resident_clusters(int sms, int max_sms, int blocks) {
  const int fit = clusters_that_fit(sms, blocks);
  return std::max(max_sms > 0 ? std::min(fit, max_sms / blocks) : fit, 1);
}

// What threads spend on bringing in a row of a chunk.
double row_time(const Matmul& p, const Side& side, const Coefficients& c) {
  if (side.load != Load::unaligned) return side.load == Load::aligned ? c.line_by_threads : 0;
  if (side.transposed && !side.mn_major) return c.line_by_elements;
  // Where only the device knows an address, it is most likely aligned.
  return has_own_addresses(p) ? c.line_of_own_address : c.line_by_words;
}

// Rows across two cache lines make TMA itself the limit. Blocks that share a tile share this work.
double straddling_time(const KernelSpec& s, double a_rows, const Coefficients& c) {
  return c.straddling_line * ((s.a.straddles ? a_rows * s.a.boxes / s.a.sharers : 0) +
                              (s.b.straddles ? 1.0 * s.b.lines() / s.b.sharers : 0));
}

bool scales_each_column(const Matmul& p, const KernelSpec& s) {
  return is_block_scaled(p) && s.right().scale_span == 1;
}

// The rows that Right lacks to keep the tensor cores busy.
int narrowness(const KernelSpec& s) { return std::max(128 - s.right().rows, 0); }

// What it takes to get one chunk of one slab to the multiply.
double slab_time(const KernelSpec& s, const Coefficients& c) {
  if (s.multiply == Multiply::limbs) return c.limbs_slab;
  // A narrow multiply is bound by decoding its slab.
  return s.multiply == Multiply::decoded ? c.decoded_slab * narrowness(s) : 0;
}

// The part of a chunk in which its warpgroup leaves the tensor cores idle.
double waits_in_chunk(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  double slab = 0;
  if (scales_each_column(p, s)) {
    slab += c.scaled_columns + (s.consumers > 1 ? c.scaled_column * s.right().rows : 0);
  } else if (is_block_scaled(p)) {
    slab += c.shared_scale * s.consumers * s.right().rows / s.right().scale_span;
  }
  // A lone warpgroup has no other to fill its pauses.
  if (s.consumers == 1 && s.scratch > 0) slab += c.lone_promoted * std::max(s.right().rows - 96, 0);
  if (s.consumers == 1 && s.multiply == Multiply::limbs) slab += c.lone_limbs * s.right().rows;
  // Nor is anything in flight from one promoted step to the next.
  double step = s.scratch > 0 ? c.promoted_step : 0;
  if (is_block_scaled(p) && s.scale_maps == 0)
    step += c.copied_scale * s.copied_scales() * s.chunks;
  // Only a wide multiply, or another warpgroup's, hides decoding.
  if (s.multiply == Multiply::decoded) {
    step += c.decoded_step * narrowness(s);
    if (s.consumers == 1) slab += c.decoded_alone;
  }
  return s.slabs * slab + step / s.chunks;
}

double owned_quads(const KernelSpec& s) {
  return s.slabs * s.right().rows / 8.0 / s.choice.split_k;
}

// Straight from registers, such results reach memory in the smallest runs.
bool stores_slowly(const Matmul& p, const KernelSpec& s) {
  return s.choice.swap ? is_gated(p) && s.a.rows > 64 : p.d.bytes(1) == 4;
}

// Where each product has its own addresses, they are read first, and perhaps made into maps.
double lookup_time(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  return (has_own_addresses(p) ? c.table : 0) +
         (s.a.builds_maps() || s.b.builds_maps() ? c.maps : 0);
}

double split_time(const KernelSpec& s, const Coefficients& c) {
  const int peers = s.choice.split_k - 1, quads = s.consumers * s.slabs * s.right().rows / 8;
  return peers > 0 ? c.exchanged_quad * quads + c.exchange_peer * peers : 0;
}

// Neighbouring runs of results then write parts of the same line.
bool shares_lines(const Matmul& p, const KernelSpec& s) {
  return s.subtile_columns() < 64 || p.d.bytes(s.columns()) % kLineBytes != 0;
}

double staged_gap(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  const int at_once = s.subtiles() - s.held_subtiles;
  double time = at_once > s.staging_buffers ? c.gap_for_buffer * at_once : 0;
  if (s.staggered_steps == 0) time += c.gap_subtile * s.subtiles();
  if (s.opens_at_once) time += c.gap_held_subtile * s.held_subtiles;
  if (shares_lines(p, s)) time += c.gap_shared_line;
  if (s.consumers == 3) time += c.gap_of_three;
  if (s.scratch == 0 && s.slabs > 1) time += c.gap_two_slabs;
  return time + c.short_tile / std::max(tiles_over(p.k, chunk_elements(p)), 4.0);
}

double gap_between_tiles(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  const double sectors = s.stores_sectors ? c.gap_sector_quad : 0;
  const double quad = stores_slowly(p, s) ? c.gap_slow_quad : sectors;
  const double store = s.staging_buffers > 0 ? staged_gap(p, s, c) : quad * owned_quads(s);
  return store + (s.choice.persistent ? c.next_tile : c.next_block) + lookup_time(p, s, c) +
         split_time(s, c);
}

double end_of_last_tile(const Matmul& p, const KernelSpec& s, const Coefficients& c) {
  const double quad = stores_slowly(p, s) ? c.last_slow_quad : 0;
  double time =
      s.staging_buffers > 0 ? c.last_subtile * s.consumers * s.subtiles() : quad * owned_quads(s);
  if (s.choice.persistent) time += c.last_if_persistent;
  return time + split_time(s, c);
}

// The chunks that are on their way while one is in use. Steps that overlap keep a stage longer.
double chunks_ahead(const KernelSpec& s, const Coefficients& c) {
  return std::max(s.choice.stages - 1 - (s.steps_overlap ? c.kept_for_overlap : 0), 1.0) * s.chunks;
}

// What it takes to bring a chunk in from L2.
double intake_time(const Matmul& p, const KernelSpec& s, const Grid& g, const Coefficients& c) {
  const double a_lines = g.tile_rows * s.a.boxes, b_lines = s.b.lines();
  const double band = std::min<double>(g.rows, s.band * s.span_m()) * p.a.bytes(p.k);
  const double drift = (1 - 1 / g.waves) * std::min(band / c.large_band, 1.0);
  const double length = std::min(p.a.bytes(p.k) / (c.long_row * s.choice.split_k), 1.0);
  const double b_line = c.b_from_cache + (g.shares_b() ? c.b_drifted * length : 0);
  const double a_line = c.a_from_cache * drift + c.a_drifted * length;
  return c.intake * (a_lines + b_lines) + a_line * a_lines / s.a.sharers +
         b_line * g.busy * b_lines / s.b.sharers;
}

// The share by which chunks take longer than their bounds.
double slowing_of(const Matmul& p, const KernelSpec& s, const Grid& g, const Coefficients& c) {
  double share = ((s.a.sharers > 1 ? c.sharing_a : 0) + (s.b.sharers > 1 ? c.sharing_b : 0)) *
                 (1 + 1 / g.waves);
  share += c.shallow_ring / chunks_ahead(s, c) / g.sharing;
  if (s.left().rows % 64 != 0) share += c.part_slab;
  if (s.cluster_blocks() > 1 && g.waves > 1 && !is_batch(p)) share += c.cluster_waves;
  if (s.consumers == 1 && s.choice.cluster == 1) share += c.lone_warpgroup * s.right().rows / 128;
  if (s.choice.split_k > 1 && s.choice.cluster == 1 && g.shares_b()) share += c.split_sharing_b;
  if (is_block_scaled(p) && !s.choice.swap && s.columns() % 16 != 0) share += c.odd_scaled_width;
  if (s.scratch > 0 && s.slabs * s.parts > 1) share += c.promoted_slabs;
  return share;
}

// The share of the time for which the tensor cores work. The clock follows the power of many
// launches, and so the problem more than the schedule.
double duty_of(const Matmul& p, const Grid& g, const Coefficients& c) {
  const double multiplies = g.rows * p.n * p.a.bytes(p.k) / (64 * kLineBytes * g.sms) * c.column;
  const double weights = g.products * p.n * p.b.bytes(p.k) / c.bandwidth;
  return multiplies > 0 ? multiplies / soft_max(multiplies, weights) : 0;
}

// A batch writes about as much as it reads, and loads nothing early. Its bytes would take `stream`
// as a layer's weights.
double memory_of_batch(double stream, const KernelSpec& s, const Grid& g, const Coefficients& c) {
  // A matrix of few rows gains nothing by a tile that is higher still.
  constexpr int kFewRows = 32;
  const int height = g.shares_b() ? s.a.rows : std::max(s.a.rows, kFewRows);
  const double stalls =
      c.batch_small_tile * (1.0 / height + 1.0 / s.b.rows) + (g.crowds ? c.batch_crowding : 0);
  const double idle =
      c.batch_idle + c.batch_idle_of_a_row * s.a.rows + c.batch_idle_of_b_row * s.b.rows;
  return stream * c.bandwidth / c.batch_memory_rate * (1 + stalls) + idle;
}

}  // namespace

CostModel::CostModel(const Matmul& problem, const Options& options, const KernelSpec& spec, int sms,
                     const Coefficients& c)
    : problem_(problem),
      spec_(spec),
      coefficients_(c),
      sms_(sms),
      clusters_(resident_clusters(sms, options.max_sms, spec.cluster_blocks())),
      steps_(tiles_over(std::max(tiles_over(problem.k, spec.choice.tile.k), 1.0),
                        spec.choice.split_k)),
      chunk_waits_(waits_in_chunk(problem, spec, c)),
      gap_(gap_between_tiles(problem, spec, c)),
      tail_(end_of_last_tile(problem, spec, c)) {
  const double column = spec.multiply == Multiply::fma     ? c.fma_column
                        : spec.multiply == Multiply::limbs ? c.limbs_column
                                                           : c.column;
  chunk_multiplies_ = spec.consumers * spec.slabs * column * spec.right().lines();
  chunk_work_ = spec.consumers * spec.slabs * slab_time(spec, c) +
                row_time(problem, spec.b, c) * spec.b.lines();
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

// A multiprocessor's time for a chunk is bound by its work, by taking it in, and by two latencies,
// which its other blocks can fill.
double CostModel::chunk(const Grid& g) const {
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  const Coefficients& c = coefficients_;
  const double a_lines = g.tile_rows * s.a.boxes;
  const double work = chunk_work_ + g.height * chunk_multiplies_ + row_time(p, s.a, c) * a_lines;
  const double throttle = duty_of(p, g, c) * (p.a.bits == 8 ? c.throttle_8 : c.throttle_16);
  const bool refills = steps_ * g.waves > s.choice.stages;
  const double time =
      sharp_max((work + chunk_waits_ / g.sharing) * (1 + throttle), intake_time(p, s, g, c),
                (refills ? c.latency / chunks_ahead(s, c) : 0) / g.sharing,
                (c.shortest_chunk + c.shortest_step / s.chunks) / g.sharing);
  return std::max(time, straddling_time(s, g.tile_rows, c)) * (1 + slowing_of(p, s, g, c));
}

double CostModel::chain(const Grid& g) const {
  const KernelSpec& s = spec_;
  const Coefficients& c = coefficients_;
  const double head = c.head + c.head_if_full * g.busy * g.sharing / s.blocks_per_sm +
                      c.head_of_block * g.blocks + lookup_time(problem_, s, c);
  return head + (g.waves - g.saved) * steps_ * s.chunks * chunk(g) +
         (g.waves - g.sharing) * gap_ / g.sharing + tail_;
}

double CostModel::bytes(const Grid& g) const {
  const Matmul& p = problem_;
  const Coefficients& c = coefficients_;
  // All is counted in rows of A, of which a row of B may be only a part.
  const double b_rows = 1.0 * p.n * p.b.bits / p.a.bits;
  const double line = p.a.bytes(p.k), lines = g.rows + g.products * b_rows;
  double total = line * lines / p.inner_batch + g.rows * d_columns(p, p.n) * p.d.bytes(1);
  if (is_batch(p)) {
    const double loaded = g.rows * g.across + g.down * b_rows;
    total += c.read_again * line * (loaded - lines / p.inner_batch);
  } else if (g.shares_b()) {
    total *= 1 + c.kept_in_l2;
  }
  // An expert's later tiles may find that its weights have left L2.
  if (is_ragged(p)) total += c.weights_again * line * std::max(g.down - g.products, 0.0) * b_rows;
  return total;
}

double CostModel::memory(const Grid& g) const {
  const KernelSpec& s = spec_;
  const Coefficients& c = coefficients_;
  const double blocks = g.tiles() * s.cluster_blocks() / g.waves;
  const double stream = bytes(g) * soft_max(1 / c.bandwidth, 1 / (c.sm_bandwidth * blocks));
  if (is_batch(problem_)) return memory_of_batch(stream, s, g, c);
  double stalls = c.stall_of_ring / chunks_ahead(s, c) / s.blocks_per_sm +
                  c.stall_of_narrow_b / s.b.rows + (g.crowds ? c.stall_of_crowding : 0);
  const bool of_experts = problem_.ragged == Ragged::m_runs;
  if (of_experts) stalls = expert_stalls(s, g, chunks_ahead(s, c), c);
  const double speedup = of_experts ? c.expert_memory_rate / c.bandwidth : 1;

  // Memory idles from one kernel's last load to the next one's first, unless spare blocks of that
  // one load their weights meanwhile.
  const double idle =
      c.idle_of_a_row * g.tile_rows + c.idle_of_b_row * s.b.rows + c.idle_in_tail * tail_ * g.busy;
  const double early = g.spare * s.early_steps * s.chunks * s.b.lines() * kLineBytes;
  const double filled = is_single(problem_) ? std::min(early / c.bytes_to_fill, 1.0) : 0;
  return stream * (1 + stalls) / speedup + idle * (1 - filled);
}

Bounds CostModel::bounds(const Grid& g) const {
  const Matmul& p = problem_;
  const KernelSpec& s = spec_;
  const Coefficients& c = coefficients_;
  if (!s.warps_divide_k() && !p.packing) return {chain(g), memory(g)};
  if (p.packing && p.ragged == Ragged::m_runs) {
    return packed_expert_bounds(p, s, g, steps_, c);
  }
  const double rows = row_time(p, s.a, c) * s.a.lines() + row_time(p, s.b, c) * s.b.lines();
  const double loads = std::max(rows, straddling_time(s, g.tile_rows, c));
  return (p.packing ? packed_bounds : few_rows_bounds)(p, s, g, steps_,
                                                       {lookup_time(p, s, c), loads, gap_}, c);
}

Estimate CostModel::at(std::int64_t m) const {
  const Grid g = grid_at(std::max<double>(m, 1));
  const auto [steps, loads] = bounds(g);
  return {.microseconds = soft_max(steps, loads) / 1000,
          .tiles = g.tiles() * spec_.choice.cluster,
          .sms = g.busy * sms_,
          .bound = loads > steps ? "memory" : "the time that a multiprocessor takes"};
}

}  // namespace gemmsmith::hopper
