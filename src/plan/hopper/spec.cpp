#include "plan/hopper/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/matmul.h"
#include "core/operand.h"
#include "plan/hopper/resources.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

constexpr int kMaxTileSide = 256;
constexpr int kMaxClusterBlocks = 8;
/// The rows by which an expert's tile may vary. Finer strips cost TMA more than they save.
constexpr int kStrip = 32;

bool rows_are_aligned(const Matmul& p, Role role) { return row_alignment(p, role) == 16; }

// A map takes a gated B in whole runs of 8, and has one dimension left for the batch.
bool maps_gated_b(const Matmul& p, const Choice& c) {
  return p.n % 16 == 0 && p.inner_batch == 1 && !c.device_maps;
}

Load load_of(const Matmul& p, const Choice& c, Role role, const Side& side) {
  if (role == Role::b && p.packing) return Load::tiles;
  if (c.generic || (side.transposed && !side.mn_major)) return Load::unaligned;
  const bool tma = c.tma && (role == Role::a ? !p.gather : !side.gated || maps_gated_b(p, c));
  if (has_own_addresses(p)) return tma ? Load::device_map_if_aligned : Load::unaligned;
  if (!rows_are_aligned(p, role)) return Load::unaligned;
  if (!tma) return Load::aligned;
  return c.device_maps ? Load::device_map : Load::host_map;
}

// A tile can lie in shared memory with K as its slow dimension only if both sides have 16 bits.
bool is_mn_major(const Matmul& p, Role role) {
  return p.a.bits == 16 && p.b.bits == 16 &&
         (role == Role::a ? p.a.layout.transposed : p.b.layout.transposed && !is_gated(p));
}

Side side_of(const Matmul& p, const Choice& c, Role role) {
  const bool is_a = role == Role::a;
  Side side{gpu::side_of(p, role, is_a ? c.tile.m : c.tile.n)};
  side.sharers = c.cluster_axis == (is_a ? Axis::n : Axis::m) ? c.cluster : 1;
  side.mn_major = is_mn_major(p, role);
  side.load = load_of(p, c, role, side);
  side.chunk_bytes = is_a && c.makers.warps > 0 ? 0 : side.lines() * kLineBytes;
  if (side.load == Load::tiles) {
    side.chunk_bytes = side.rows / PackedForm::kRows * PackedForm(p.packing.value()).tile_bytes;
  }
  const Operand x = operand(p, role, largest_sizes(p));
  side.straddles =
      side.load == Load::host_map &&
      straddles_lines(leading_stride(x, x.strides(p.inner_batch)) * side.format.bytes(1));
  return side;
}

// Sends through the ring those of the epilogue's matrices that TMA can address and that fit.
// Should one turn out unaligned, the launcher needs a generic kernel to fall back on.
void stage_inputs(const Matmul& p, KernelSpec& s) {
  const Choice& c = s.choice;
  if (!c.tma || has_own_addresses(p) || p.scatter ||
      !(s.a.assumes_alignment() || s.b.assumes_alignment()))
    return;
  constexpr int kBesideRing = 40 << 10, kMostStages = 4;
  const int stage_rows = s.stage_bytes() / kLineBytes;
  const int fit = (kSharedPerBlock / c.blocks_wanted - kBesideRing) / (stage_rows * kLineBytes);
  const int stages = std::min(c.stages > 0 ? c.stages : fit, kMostStages);
  s.boxes_per_stage = stage_rows / s.a.rows;
  int boxes = 0, staged = 0;
  for (EpilogueInput& input : s.inputs) {
    if (input.extent != Extent::matrix || !rows_are_aligned(p, Role(input.id))) continue;
    const int more = ceil_div(s.columns() * size_of(input.type), kLineBytes);
    if (staged == kMostStagedInputs || boxes + more > stages * s.boxes_per_stage) continue;
    input.first_box = std::exchange(boxes, boxes + more);
    input.widens = input.type == bf16 && c.swap && !s.b.gated;
    ++staged;
  }
  s.input_stages = ceil_div(boxes, s.boxes_per_stage);
}

// Lets the tile's height vary, which it can only on the tensor core's narrow side.
void make_elastic(const Matmul& p, KernelSpec& s) {
  const Choice& c = s.choice;
  Side& a = s.a;
  if (!c.swap || c.split_k > 1 || a.rows < 128 || a.transposed || a.builds_maps()) return;
  if (is_block_scaled(p) || p.a.type == f32) return;
  if ((p.ragged == Ragged::m_runs || p.ragged == Ragged::m_counts) && a.rows % kStrip == 0) {
    a.row_step = kStrip;
    a.fewest_rows = 2 * kStrip;
    a.in_strips = a.load == Load::host_map;
  }
  // A recut tile's rim is slower to store, which only a long K repays.
  if (is_single(p) && c.persistent && s.b.sharers == 1 && a.rows > 192 && has_long_k(p)) {
    a.fewest_rows = round_up(ceil_div(a.rows * s.band, s.band + 1), p.a.type == int8 ? 16 : 8);
    a.row_step = std::max(a.rows - a.fewest_rows, 8);
  }
}

// A run of them must be 16 aligned bytes, and the layout that this gives suits only the side of
// slabs. TMA passes L1 by, so many small tiles would all queue for the same few lines of L2.
int scale_maps(const Matmul& p, const KernelSpec& s) {
  constexpr int kRun = kScaleRun * kScaleBlock;
  const bool large = s.a.rows >= 128 && s.b.rows >= 96 && p.k > kRun;
  if (!is_block_scaled(p) || !large || s.choice.swap || s.a.load != Load::host_map ||
      p.a.scale_layout.transposed)
    return 0;
  const int alignment = row_alignment(p, Role::scale_a);
  if (alignment == 16) return p.k % (std::int64_t{kRun} * s.choice.split_k) == 0 ? 1 : 0;
  const bool ends_halfway = alignment == 8 && p.k % kRun == kRun / 2 && p.k % s.choice.tile.k == 0;
  // Each map's part of a run's slots starts on 128 bytes.
  return ends_halfway && is_layer(p) && s.choice.split_k == 1 && s.a.rows % 16 == 0 ? 2 : 0;
}

bool tile_is_legal(const Matmul& p, const Choice& c, Rules& rules) {
  const auto [m, n, k] = c.tile;
  const int chunk = chunk_elements(p), right = c.swap ? m : n;
  const auto whole_boxes = [&](Role role, int rows) {
    return !is_mn_major(p, role) || rows % 64 == 0;
  };
  const int run = (writes_scales(p) ? kScaleBlock : 8) * (is_gated(p) ? 2 : 1);
  return rules.require(m % 8 == 0 && n % 8 == 0 && std::max(m, n) <= kMaxTileSide,
                       "tile is {}x{}x{}, but its M and N must be multiples of 8, up to {}.", m, n,
                       k, kMaxTileSide) &&
         rules.require(n % run == 0,
                       "tile is {}x{}x{}, but with {} its N must be a multiple of {}.", m, n, k,
                       writes_scales(p) ? "d_scaling block_1x128" : "gating", run) &&
         rules.require(
             !p.packing || n == 128 || n == 256 || (n == 64 && p.gating != Gating::halves),
             "tile is {}x{}x{}, but for packed weights its N must be {}128 or 256.", m, n, k,
             p.gating == Gating::halves ? "" : "64, ") &&
         rules.require(k == chunk || k == 2 * chunk || k == 4 * chunk,
                       "tile is {}x{}x{}, but for {} its K must be {}, {} or {}.", m, n, k,
                       name(p.a.type), chunk, 2 * chunk, 4 * chunk) &&
         rules.require(
             whole_boxes(Role::a, m) && whole_boxes(Role::b, n),
             "tile is {}x{}x{}, but along a transposed operand it must be a multiple of 64.", m, n,
             k) &&
         rules.require(
             p.a.type != int8 || right <= 32 || right % 16 == 0,
             "tile is {}x{}x{}, but for int8 its {} must be a multiple of 16, or at most 32.", m, n,
             k, c.swap ? "M" : "N");
}

bool cluster_is_legal(const Matmul& p, const Options& options, const KernelSpec& s, Rules& rules) {
  const Choice& c = s.choice;
  const Side& shared = c.cluster_axis == Axis::m ? s.b : s.a;
  const std::int64_t steps = std::max<std::int64_t>(ceil_div(p.k, c.tile.k), 1);
  const std::int64_t blocks = std::int64_t{c.cluster} * c.split_k;
  return rules.require(blocks <= kMaxClusterBlocks,
                       "cluster {} with split_k {} needs {} blocks in a cluster; sm_90a has {}. "
                       "Lower one of them.",
                       c.cluster, c.split_k, blocks, kMaxClusterBlocks) &&
         rules.require(options.max_sms == 0 || blocks <= options.max_sms,
                       "cluster {} with split_k {} needs {} multiprocessors, but max_sms is {}. "
                       "Lower one of them.",
                       c.cluster, c.split_k, blocks, options.max_sms) &&
         rules.require(c.cluster == 1 || shared.load == Load::host_map || shared.builds_maps(),
                       "cluster is {}, but only TMA can share loads, and it does not load {} here. "
                       "Use cluster 1.",
                       c.cluster, &shared == &s.a ? "A" : "B") &&
         rules.require(c.split_k == 1 || p.addressing != Addressing::records,
                       "split_k is {}, but each group has its own K. Use split_k 1.", c.split_k) &&
         rules.require(c.split_k == 1 || !options.batch_invariant,
                       "split_k is {}, but batch_invariant needs one order of K for every M. Use "
                       "split_k 1.",
                       c.split_k) &&
         rules.require(
             c.split_k == 1 || c.swap || !(is_gated(p) || writes_scales(p)),
             "split_k is {}, but gating and computed scales allow that only with swap. Turn it on.",
             c.split_k) &&
         rules.require(c.split_k <= steps,
                       "split_k is {}, but K = {} has only {} steps of {}. Use split_k {} or less.",
                       c.split_k, p.k, steps, c.tile.k, steps);
}

bool modes_are_legal(const Matmul& p, const Options& options, const Choice& c, Rules& rules) {
  return rules.require(
             c.swap || !(is_mixed(p) || p.packing),
             "swap is off, but only the tensor core's 64-row side can decode B. Turn it on.") &&
         rules.require(c.tma || !c.device_maps,
                       "device_maps is on, but tma is off. Turn on both, or neither.") &&
         rules.require(!c.tma || c.device_maps || !has_own_addresses(p),
                       "device_maps is off, but in form {} only the device knows the addresses. "
                       "Turn it on, or turn tma off.",
                       name(p.form)) &&
         rules.require(c.persistent || options.max_sms == 0,
                       "persistent is off, but only a persistent kernel can keep to max_sms {}. "
                       "Turn it on.",
                       options.max_sms);
}

// The two instructions add in different orders.
Multiply multiply_of(const Matmul& p, const Options& options, const Choice& c) {
  constexpr int kFewRows = 32;
  if (p.packing) {
    // A dense layer of so few rows is bound by memory.
    const bool suits_warps = p.ragged == Ragged::m_runs && c.tile.m == 8 && p.a.bits == 16;
    return suits_warps && !options.batch_invariant ? Multiply::packed_by_warps : Multiply::packed;
  }
  if (p.a.type == f32) {
    // Limbs round less often than FMA, but each time by more.
    constexpr int kLeastK = 256;
    if (p.k < kLeastK || p.addressing == Addressing::records) return Multiply::fma;
    const bool is_narrow = (c.swap ? c.tile.m : c.tile.n) <= 16;
    return is_narrow && !options.batch_invariant ? Multiply::fma : Multiply::limbs;
  }
  if (!is_mixed(p)) return Multiply::described;
  const bool suits_warps =
      c.tile.m <= kFewRows && c.tile.n <= 64 && c.tile.k > chunk_elements(p) && !c.picked;
  return suits_warps && !options.batch_invariant ? Multiply::decoded_by_warps : Multiply::decoded;
}

// An FP4 times its scale has at most 6 digits, but only bf16 has the range of an e8m0. An int4
// times a scale of A's type is rounded to that type, as any decoder of the checkpoint would round
// it. So that is left for tiles with more sums to scale than pairs of weights.
int sum_groups(const Matmul& p, const Options& options, const Tile& tile) {
  const Packing& x = p.packing.value();
  const int groups = PackedForm(x).groups;
  if (x.code == Code::e2m1 && p.a.type == e4m3) return 1;
  if (x.code == Code::e2m1) return p.a.type == bf16 || is_nvfp4(x) ? 0 : groups;
  const bool may_round = x.code == Code::int4 && p.a.bits == 16 && name(x.scale) == name(p.a.type);
  return may_round && !options.batch_invariant && groups * tile.m > 64 ? 0 : groups;
}

// A swapped tile of up to `few_rows` stores straight from its registers.
void choose_store(const Matmul& p, int few_rows, KernelSpec& s) {
  const Choice& c = s.choice;
  const int out = p.d.bytes(1);
  // Small tiles of a split K would wait longer for their threads to trade results than they do for
  // L2. Those of a small batch would wait longer for shared memory and TMA.
  const bool large_split = c.split_k > 1 && s.consumers > 1 && s.right().rows >= 32;
  const bool small_batch = s.fixed.n > 0 && c.split_k == 1 && !c.swap && c.tile.n <= 128;
  s.stores_sectors =
      out == 2 && (large_split || small_batch) && c.tile.n % 16 == 0 && !is_gated(p) && !p.scatter;
  // Half subtiles pay only in a high tile, and not beside the decoding of packed weights.
  const bool few_halves = s.subtile_columns() < 64 && (c.tile.m <= 64 || p.packing);
  const bool few_results = c.swap && (c.tile.m <= few_rows || few_halves);
  const bool staged = out <= 2 && c.split_k == 1 && !few_results && !s.stores_sectors;
  s.staging_buffers = staged ? std::min(s.subtiles(), 2) : 0;
  s.tma_store = staged && out == 2 && c.tma && !has_own_addresses(p) && !p.scatter;
}

// How a tile is multiplied, and by how many warpgroups.
struct Way {
  Multiply multiply;
  int consumers;
};

KernelSpec divide_work(const Matmul& p, const Options& options, const Choice& c, Way way) {
  KernelSpec s{.choice = c,
               .a = side_of(p, c, Role::a),
               .b = side_of(p, c, Role::b),
               .multiply = way.multiply,
               .fixed = c.generic ? Tile{} : fixed_sizes(p),
               .consumers = way.consumers,
               .inputs = {}};
  for (const gpu::EpilogueInput& input : inputs_of(p)) s.inputs.push_back({input});
  s.slabs = ceil_div(s.left().rows, 64 * s.consumers);
  s.chunks = c.tile.k / chunk_elements(p);
  if (p.packing) s.sum_groups = sum_groups(p, options, c.tile);
  // Quick tiles make blocks drift apart, and only light ones then still find their B in L2.
  s.skips_idle_slabs = is_ragged(p) && s.consumers > 1 && !c.swap && c.split_k == 1 &&
                       p.a.bytes(1) == 1 && p.k <= 4096;
  stage_inputs(p, s);
  // A band of A stays in L2 while B streams past it. The longer that takes, the further blocks
  // drift apart, and the more room B needs.
  const bool long_bands = !c.generic && !is_ragged(p) && p.n > 6144 && has_long_k(p);
  s.band = std::max((long_bands ? 1024 : 2048) / s.span_m(), 1);
  make_elastic(p, s);

  s.scale_maps = scale_maps(p, s);
  const bool many_scales = is_block_scaled(p) && s.copied_scales() > 48;
  s.producer_warps = s.a.threads_may_load() || s.b.threads_may_load() || many_scales ? 4 : 1;
  // Each warp gathers four rows at a time.
  if (s.multiply == Multiply::packed_by_warps && s.a.load == Load::aligned) s.producer_warps = 2;

  s.split_run = (is_gated(p) || writes_scales(p) ? 1 : s.slabs) * s.right().rows / 8;

  const bool may_overlap = p.ragged == Ragged::m_runs && p.packing && p.a.bits == 16 && !c.picked &&
                           s.cluster_blocks() == 1;
  choose_store(p, has_own_addresses(p) || (may_overlap && p.gather) ? 32 : 16, s);
  s.reports_progress = may_overlap && p.gather && s.staging_buffers == 0;
  s.follows_progress = may_overlap && s.a.load == Load::host_map;
  return s;
}

std::optional<KernelSpec> fit_on_chip(const Matmul& problem, const Options& options,
                                      const Choice& choice, Way way, Rules& rules) {
  KernelSpec s = divide_work(problem, options, choice, way);
  if (!cluster_is_legal(problem, options, s, rules)) return std::nullopt;

  const auto [m, n, k] = choice.tile;
  assign_registers(problem, s);
  if (!rules.require(s.registers_needed <= s.registers,
                     "tile {}x{}x{} needs about {} registers a thread; sm_90a has {} for it. Use a "
                     "smaller tile.",
                     m, n, k, s.registers_needed, s.registers)) {
    return std::nullopt;
  }
  trade_buffer_for_stage(problem, s);
  const int most = most_stages(problem, s);
  if (choice.stages == 0) s.choice.stages = std::max({most, s.input_stages, 1});
  lay_out_shared(problem, s);
  if (!rules.require(s.shared_bytes <= kSharedPerBlock && s.choice.stages <= kMaxStages,
                     "tile {}x{}x{} with {} stages needs {} B of shared memory; sm_90a has {}, for "
                     "at most {} stages. Use {}a smaller tile.",
                     m, n, k, s.choice.stages, fmt::group_digits(s.shared_bytes),
                     fmt::group_digits(kSharedPerBlock), kMaxStages,
                     most > 0 ? fmt::format("{} stages or ", most) : "")) {
    return std::nullopt;
  }
  share_multiprocessor(problem, s);
  return s;
}

}  // namespace

Recut KernelSpec::recut(std::int64_t m, std::int64_t n, std::int64_t clusters) const {
  if (!a.is_elastic() || m < a.rows) return {};
  const std::int64_t down = ceil_div(m, a.rows), across = ceil_div(n, span_n());
  const std::int64_t height = tiling().even_band(down);
  // The few tiles of a low band would fall out of step, and each read B from memory.
  if (height < 4 || m < height * a.rows) return {};
  const std::int64_t room = round_up(down * across, clusters) - down * across;
  const std::int64_t rounds = std::min(room, across) * (height + 1) / clusters;
  return {static_cast<int>(ceil_div(rounds * clusters, height + 1)), static_cast<int>(rounds)};
}

Schedule KernelSpec::schedule() const {
  return {.tile = choice.tile,
          .stages = choice.stages,
          .cluster = choice.cluster,
          .cluster_axis = choice.cluster_axis,
          .split_k = choice.split_k,
          .tma = choice.tma,
          .persistent = choice.persistent,
          .swap = choice.swap,
          .device_maps = choice.device_maps};
}

std::optional<KernelSpec> make_spec(const Matmul& problem, const Options& options,
                                    const Choice& choice, Refusal& closest) {
  Rules rules(closest);
  if (!modes_are_legal(problem, options, choice, rules) || !tile_is_legal(problem, choice, rules)) {
    return std::nullopt;
  }
  const Multiply multiply = multiply_of(problem, options, choice);
  const auto [m, n, k] = choice.tile;
  const int slabs = ceil_div(choice.swap ? n : m, 64), consumers = std::min(slabs, 2);
  const auto fit = [&](Way way) { return fit_on_chip(problem, options, choice, way, rules); };
  if (multiply == Multiply::described && slabs == 3 && suits_three_consumers(choice.swap ? m : n)) {
    if (auto spec = fit({multiply, 3})) return spec;
  }
  auto spec = fit({multiply, consumers});
  // FMA takes fewer registers, and less shared memory.
  if (spec || multiply != Multiply::limbs || options.batch_invariant) return spec;
  return fit({Multiply::fma, consumers});
}

}  // namespace gemmsmith::hopper
