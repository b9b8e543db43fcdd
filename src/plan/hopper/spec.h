// Everything about one Hopper kernel that follows from its schedule: the only copy of its
// shared-memory offsets, register budgets and launch shape. The emitter and the launcher read it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/matmul.h"
#include "gemmsmith/schedule.h"
#include "hopper/vocabulary.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::hopper {

constexpr int kSharedPerBlock = 232448;
/// An H100 SXM's, which is assumed when planning for a GPU that is not there.
constexpr int kDefaultSms = 132;

/// Warps that make A's only row in shared memory, so that the ring carries only B.
struct Makers {
  int warps = 0;
  /// They compute A's scale too.
  bool scale = false;
};

/// A schedule with every field decided.
struct Choice {
  Tile tile{};
  /// 0 for as many as fit, with `blocks_wanted` blocks on a multiprocessor.
  int stages = 0, blocks_wanted = 1;
  int cluster = 1;
  Axis cluster_axis = Axis::m;
  int split_k = 1;
  bool tma = true, persistent = true, swap = false, device_maps = false;
  /// Assumes nothing of the problem's sizes or of its operands' alignment.
  bool generic = false;
  /// The experts' rows are not sorted: an id picks each one's weights.
  bool picked = false;
  Makers makers{};
};

/// Who multiplies, and where they find Left.
enum class Multiply {
  /// `wgmma`, from shared memory.
  described,
  /// `wgmma`, from registers into which threads have decoded it.
  decoded,
  /// The same, from the limbs of bf16 into which they have split `f32`.
  limbs,
  /// The same, from tiles of packed weights.
  packed,
  /// `mma.sync`, from such tiles.
  packed_by_warps,
  /// `mma.sync`, from decoded registers. The warps of a warpgroup divide K among them.
  decoded_by_warps,
  /// Plain FMA, for `f32`.
  fma,
};

struct Side : gpu::Side {
  Load load = Load::host_map;
  /// It lies in shared memory with K as its slow dimension.
  bool mn_major = false;
  /// TMA makes two requests for each of its rows.
  bool straddles = false;
  /// TMA brings a tile that is not whole in strips of `row_step` rows.
  bool in_strips = false;
  /// What a chunk of it takes in the ring.
  int chunk_bytes = 0;

  [[nodiscard]] bool threads_may_load() const {
    return load != Load::host_map && load != Load::device_map && load != Load::tiles;
  }
  [[nodiscard]] bool builds_maps() const {
    return load == Load::device_map || load == Load::device_map_if_aligned;
  }
  /// The launcher must see that the operand is aligned to 16 bytes.
  [[nodiscard]] bool assumes_alignment() const {
    return load != Load::unaligned && load != Load::device_map_if_aligned && load != Load::tiles;
  }
};

struct EpilogueInput : gpu::EpilogueInput {
  /// The offset of its table in shared memory, if it has one.
  int table_at = 0;
  /// Of a matrix that comes through the ring: its first box there.
  std::optional<int> first_box{};
  /// The instruction that reads it there also widens it, with the help of some zeros.
  bool widens = false;
};

/// Where the last wave has room, the first band's first `columns` are cut into one elastic tile
/// more than the others. Each cluster then gets that many `rounds` of low tiles.
struct Recut {
  int columns = 0, rounds = 0;
};

/// What happens once a tile then counts for little.
inline bool has_long_k(const Matmul& p) { return p.k >= 32 * std::int64_t{chunk_elements(p)}; }

/// A third warpgroup pays only where the tensor cores are busy. And ptxas wants one multiply to fit
/// the registers that each then starts with.
constexpr bool suits_three_consumers(int right_rows) {
  return right_rows >= 64 && right_rows <= 200;
}

struct KernelSpec {
  Choice choice;
  Side a, b;
  Multiply multiply = Multiply::described;
  /// Sizes that are compiled in, or 0.
  Tile fixed{};

  /// Consumer warpgroups, the 64-row slabs of each, and the chunks in a stage.
  int consumers = 1, slabs = 1, chunks = 1;
  /// Scratch accumulators for promotion; 0 if sums stay in the tensor core.
  int scratch = 0;
  /// A Right too wide for one is multiplied in this many parts.
  int parts = 1;
  /// Of packed weights: the elements of K that are decoded at once, and the groups of a chunk whose
  /// sums are scaled. With none, the weights are.
  int run_elements = 0, sum_groups = 0;
  /// Pairs of Right's block scales that a thread fetches before their multiply has ended.
  int early_scale_pairs = 1;
  /// The maps by which TMA brings the block scales of A. Two take its rows by turns.
  int scale_maps = 0;
  /// A step's multiplies are issued before those of the step before have ended.
  bool steps_overlap = false;
  /// All promotions of a tile's first step are in flight at once, in the registers of the sums.
  /// Meanwhile, those of the scratch hold the last tile's results.
  bool opens_at_once = false;
  /// A tile's last steps, which each warpgroup takes before the next one does.
  int staggered_steps = 0;
  bool skips_idle_slabs = false;
  /// It can be the first, or the second, of two products of experts that overlap.
  bool reports_progress = false, follows_progress = false;
  /// The steps of static weights that are loaded while the previous kernel drains.
  int early_steps = 0;
  /// The same, behind a norm or a quantiser.
  int early_steps_in_chain = 0;
  /// The steps of its likeliest expert that a block may bring into L2 before the rows are sorted.
  int likely_steps = 0;
  /// Rows of tiles in one band of the tile order.
  int band = 1;

  /// A's and B's scales, unless they are block scales, and then what the formula reads.
  std::vector<EpilogueInput> inputs;
  /// The stages that a tile's matrices take in the ring, and the boxes of them in a stage.
  int input_stages = 0, boxes_per_stage = 1;
  /// The quads of a warp that a split of K deals out before it starts again.
  int split_run = 1;
  /// Its sums are pushed into rings, once all blocks are done with those.
  bool partials_in_ring = false;
  /// 0 buffers means that results are stored straight from registers.
  int staging_buffers = 0, held_subtiles = 0;
  bool tma_store = false;
  /// TMA also stores the subtiles in which an expert's rows, or an elastic tile's, end.
  bool cuts_stores = false;
  /// Threads trade results, so that each store from registers fills whole sectors.
  bool stores_sectors = false;
  /// The warpgroups send their held subtiles in alternate steps.
  bool stores_in_turns = false;

  int producer_warps = 1, threads = 0, blocks_per_sm = 1;
  /// `producer_registers` is 0 unless the two roles trade registers.
  int registers = 0, producer_registers = 0;
  /// What a consumer is expected to need.
  int registers_needed = 0;

  int staging_at = 0, limbs_at = 0, partials_at = 0, warp_sums_at = 0;
  int map_draft_at = 0, maxima_at = 0, zeros_at = 0;
  int scales_at = 0, scale_slots = 0, scale_slot_size = 0, mapped_scales_at = 0;
  int row_at = 0, row_scale_at = 0, makers_scratch_at = 0;
  int tickets_at = 0, ticket_slots = 0;
  int ring_barriers_at = 0, split_barriers_at = 0;
  std::int64_t shared_bytes = 0;
  /// Pairs of tensor maps that each block keeps in the workspace.
  int map_slots = 0;

  [[nodiscard]] bool makes_a() const { return choice.makers.warps > 0; }
  /// From one chunk of a stage to the next. Packed weights follow the last.
  [[nodiscard]] int chunk_bytes() const {
    return a.chunk_bytes + (b.load == Load::tiles ? 0 : b.chunk_bytes);
  }
  [[nodiscard]] int stage_bytes() const {
    return round_up(chunks * (a.chunk_bytes + b.chunk_bytes), 8 * kLineBytes);
  }
  [[nodiscard]] bool warps_divide_k() const { return multiply == Multiply::decoded_by_warps; }
  /// Where they do, the groups of 16 rows of Left that each multiplies.
  [[nodiscard]] int row_groups() const { return warps_divide_k() ? ceil_div(b.rows, 16) : 0; }
  /// The operands on the tensor core's 64-row side, and on its other.
  [[nodiscard]] const Side& left() const { return choice.swap ? b : a; }
  [[nodiscard]] const Side& right() const { return choice.swap ? a : b; }
  [[nodiscard]] int cluster_blocks() const { return choice.cluster * choice.split_k; }
  /// The rows of A and of B that one cluster takes.
  [[nodiscard]] int span_m() const { return a.rows * b.sharers; }
  [[nodiscard]] int span_n() const { return b.rows * a.sharers; }
  [[nodiscard]] Tiling tiling() const { return {span_m(), span_n(), band}; }
  [[nodiscard]] Shape shape() const {
    return {threads, static_cast<int>(shared_bytes), cluster_blocks()};
  }
  /// The block scales of a chunk that threads bring.
  [[nodiscard]] int copied_scales() const {
    return (scale_maps > 0 ? 0 : a.rows) + (b.load == Load::tiles ? 0 : b.rows / b.scale_span);
  }
  /// The quads that a split of K deals out together. A sector holds two, unless they are swapped.
  [[nodiscard]] int split_deal() const { return stores_sectors && !choice.swap ? 2 : 1; }
  /// The columns of D in a tile.
  [[nodiscard]] int columns() const { return b.gated ? b.rows / 2 : b.rows; }
  /// A subtile has 64 rows of results, and these columns.
  [[nodiscard]] int subtile_columns() const { return left().gated ? 32 * slabs : 64; }
  /// Those of a warpgroup.
  [[nodiscard]] int subtiles() const {
    return choice.swap ? (b.gated ? 1 : slabs) * ((a.rows + 63) / 64)
                       : slabs * ((columns() + 63) / 64);
  }
  /// For a dense product of m by n, which `clusters` share.
  [[nodiscard]] Recut recut(std::int64_t m, std::int64_t n, std::int64_t clusters) const;
  [[nodiscard]] Schedule schedule() const;
};

/// Works out a choice's kernel. If it is illegal, `closest` keeps the deeper of its refusal and
/// the one that it held.
std::optional<KernelSpec> make_spec(const Matmul& problem, const Options& options,
                                    const Choice& choice, Refusal& closest);

}  // namespace gemmsmith::hopper
