#include "plan/hopper/resources.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/matmul.h"
#include "plan/hopper/packed_resources.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

constexpr int kSharedPerSm = 233472, kSharedReservedPerBlock = 1024;
constexpr int kSubtileBytes = 64 * 128;

int shared_limit(int blocks) { return kSharedPerSm / blocks - kSharedReservedPerBlock; }

bool along_right(const KernelSpec& s, const EpilogueInput& input) {
  return input.extent == (s.choice.swap ? Extent::m : Extent::n);
}

// Each of a multiprocessor's four partitions has 512 registers a lane, given out in eights.
int register_limit(int threads, int blocks) {
  return std::min(512 / ceil_div(blocks * threads / 32, 4) / 8 * 8, 248);
}

// This and `consumer_overhead` are what ptxas was seen to need; the tests fail on any spill.
int producer_registers(const Matmul& p, const KernelSpec& s) {
  const auto either = [&](Load load) { return s.a.load == load || s.b.load == load; };
  if (p.addressing == Addressing::records) return 88;
  if (either(Load::device_map_if_aligned) || either(Load::unaligned)) return 72;
  if (either(Load::device_map) || (p.gather && s.a.rows > 128)) return 56;
  if (either(Load::aligned) && (s.a.rows | s.b.rows) % 16 != 0) return 56;
  if (s.b.load == Load::aligned && (s.input_stages > 0 || is_block_scaled(p) || p.gather))
    return 56;
  return s.consumers == 3 && !either(Load::aligned) ? 32 : 40;
}

int consumer_overhead(const Matmul& p, const KernelSpec& s) {
  int registers = 22;
  // Threads that read matrices themselves keep some loads in flight, which all of them share.
  int in_flight = 0;
  const int for_another = 12 + (s.slabs > 1 ? s.right().rows / 2 : 0);
  for (const EpilogueInput& input : s.inputs) {
    registers += input.extent == Extent::matrix   ? 6
                 : input.extent == Extent::scalar ? 1
                 : along_right(s, input)          ? 2
                                                  : 2 * s.slabs;
    if (input.extent == Extent::matrix && !input.first_box)
      in_flight += in_flight > 0 ? for_another : 34;
  }
  registers += in_flight;
  if (p.d.scales.present) registers += writes_scales(p) ? 16 : 2;
  if (p.has_epilogue) registers += 6;
  if (is_ragged(p)) registers += 6;
  if (p.addressing == Addressing::records) registers += 12;
  if (p.scatter) registers += 4;
  if (s.slabs > 1) registers += 4;
  if (s.consumers == 3 && s.input_stages > 0 && p.a.scales.present) registers += 48;
  if (s.choice.split_k > 1) registers += 8;
  if (s.warps_divide_k()) {
    // Sums for each group of rows, the words of both sides, and those being decoded.
    registers += s.row_groups() * (s.right().rows / 2 + 6) + s.right().rows;
  } else if (s.multiply == Multiply::packed_by_warps) {
    registers += held_by_warps(p, s);
  } else if (p.packing) {
    registers += held_of_tiles(p, s);
  } else if (s.multiply == Multiply::limbs) {
    registers += 56 + s.right().rows / 2;
  } else if (s.multiply != Multiply::described) {
    registers += 40;
  }
  return registers;
}

// A queues behind the early weights, so the more there is of it, the fewer of them pay. In a chain,
// so do the loads of the step that makes it.
std::int64_t early_steps(const Matmul& p, const KernelSpec& s, bool in_chain) {
  constexpr int kBeforeManyRows = 48 << 10;
  const int step_bytes = s.b.chunk_bytes * s.chunks;
  if (p.packing) return early_packed_bytes(s) / step_bytes;
  if (s.a.rows > 32) return kBeforeManyRows / step_bytes;
  // Decoding waits for A too, and then has them all to catch up on. That is worth it only for the
  // least A, and more weights than the chip's shared memory holds.
  constexpr int kLargeLayer = 27 << 20, kOfMultiprocessor = 76 << 10;
  if (in_chain && s.a.rows > 8 && !s.warps_divide_k()) return kOfMultiprocessor / step_bytes;
  if (!s.warps_divide_k() || (s.a.rows == 8 && p.n * p.k > kLargeLayer)) return s.choice.stages;
  const double blocks = ceil_div(p.n, s.b.rows) * s.choice.split_k;
  const double sharing = std::clamp<double>(std::round(blocks / kDefaultSms), 1, s.blocks_per_sm);
  const std::int64_t steps = ceil_div(p.k, s.choice.tile.k * s.choice.split_k);
  return std::min<std::int64_t>(std::llround(kOfMultiprocessor / sharing / step_bytes), steps / 2);
}

// Together they fill half of L2. High tiles gain little by it.
int likely_steps(const Matmul& p, const KernelSpec& s) {
  constexpr int kOfMultiprocessor = 192 << 10;
  const bool host_locates = s.b.load == Load::host_map || s.b.load == Load::tiles;
  if (p.ragged != Ragged::m_runs || s.choice.picked || !host_locates || s.a.rows > 64) return 0;
  return kOfMultiprocessor / (s.blocks_per_sm * s.chunks * s.b.chunk_bytes);
}

}  // namespace

void assign_registers(const Matmul& p, KernelSpec& s) {
  const int slab = s.right().rows / 2, producer = producer_registers(p, s);
  // Warpgroups can trade only the registers that they start with. ptxas does not check that.
  const int groups = s.consumers + 1, at_start = register_limit(128 * groups, 1);
  s.registers = s.consumers == 1 ? at_start : (groups * at_start - producer) / s.consumers / 8 * 8;
  const int threads = 128 * s.consumers + 32 * (s.producer_warps + s.choice.makers.warps);
  if (s.makes_a()) s.registers = register_limit(threads, s.choice.blocks_wanted);
  int needed = s.slabs * slab + consumer_overhead(p, s);

  if (s.multiply == Multiply::packed_by_warps) {
    s.run_elements = PackedForm::kDepth / 2;
  } else if (p.packing) {
    choose_runs(s.registers - needed, s);
    needed += held_by_runs(s);
  } else if (is_block_scaled(p) || (is_fp8(p.a.type) && !p.fast_accum)) {
    if (is_block_scaled(p) && s.right().rows == 256 && s.right().scale_span > 1) s.parts = 2;
    int promotion = slab / s.parts;
    if (is_block_scaled(p)) {
      const int span = s.right().scale_span;
      const int pairs = span == 1 ? s.right().rows / 8 : ceil_div(s.right().rows / span, 2);
      s.early_scale_pairs = std::clamp((s.registers - needed - promotion - 2) / 2, 1, pairs);
      promotion += 2 + 2 * s.early_scale_pairs;
    }
    s.scratch = std::clamp((s.registers - needed) / promotion, 1, std::min(s.chunks * s.slabs, 4));
    needed += s.scratch * promotion;
  }
  const bool stores_between_tiles =
      s.staging_buffers > 0 && s.choice.persistent && s.choice.blocks_wanted == 1;
  s.opens_at_once = stores_between_tiles && s.multiply == Multiply::described && s.scratch > 0 &&
                    s.chunks == 1 && s.consumers > 1 && s.slabs * s.right().rows >= 128;
  if (stores_between_tiles && !s.opens_at_once) {
    constexpr int kStoreRegisters = 8;
    const int of_subtile = s.subtile_columns() / 4;
    // With none to spare, ptxas computes one result at a time, at a third of the speed.
    const int for_formula = p.has_epilogue ? 24 : 0;
    // Beside a table along Right, it spills a fourth subtile that is only a sliver.
    const bool has_table =
        std::ranges::any_of(s.inputs, [&](auto& x) { return along_right(s, x); });
    const bool spills_last = has_table && s.right().rows > 192 && s.right().rows <= 208;
    s.held_subtiles =
        std::clamp((s.registers - needed - kStoreRegisters - for_formula) / of_subtile, 0,
                   s.subtiles() - (spills_last ? 1 : 0));
    if (s.held_subtiles > 0) needed += kStoreRegisters + s.held_subtiles * of_subtile;
  }

  // Registers are traded between whole warpgroups.
  const bool trades = s.consumers > 1 && !s.makes_a() && needed > at_start - 16;
  s.producer_registers = trades ? producer : 0;
  s.threads = trades ? 128 * groups : threads;
  s.registers_needed = needed;
}

namespace {

int partials_bytes(const KernelSpec& s) {
  const int split = s.choice.split_k, runs = s.slabs * s.right().rows / 8 / s.split_run;
  const int owned = round_up(ceil_div(s.split_run, split), s.split_deal());
  return 4 * s.consumers * runs * owned * (split - 1) * 32 * 16;
}

void place_all(const Matmul& p, KernelSpec& s) {
  const int stages = std::min(s.choice.stages, kMaxStages), warps = 4 * s.consumers;
  const bool b_first = s.choice.swap && !p.packing;
  s.a.at = b_first ? s.b.chunk_bytes : 0;
  s.b.at = b_first ? 0 : s.a.chunk_bytes * (p.packing ? s.chunks : 1);

  // The tiles come first, and the staging next, as both need 1024-byte alignment.
  int end = stages * s.stage_bytes();
  const auto take = [&](int bytes) { return std::exchange(end, end + bytes); };
  // A slab of 64 rows is read whole, even where the tile has fewer.
  const int slab_rows = 64 * s.consumers * s.slabs;
  int reach = p.packing ? end : end - s.chunk_bytes() + slab_rows * kLineBytes;
  // So are the boxes of the epilogue's matrices.
  if (s.input_stages > 0 && !s.choice.swap)
    reach = std::max(reach, end + (slab_rows - s.a.rows) * kLineBytes);

  s.staging_at = take(s.consumers * s.staging_buffers * kSubtileBytes);
  s.limbs_at = take(s.multiply == Multiply::limbs ? 3 * s.right().rows * kLineBytes : 0);
  if (is_block_scaled(p)) {
    s.scale_slots = round_up(stages * s.chunks, s.scale_maps > 0 ? kScaleRun : 1) + 2 * kScaleRun;
  }
  if (s.scale_maps > 0) {
    s.mapped_scales_at = take(s.scale_slots * s.a.rows * 4);
    reach = std::max(reach, end + (slab_rows - s.a.rows) * kScaleRun * 4);
  }
  if (s.makes_a()) {
    s.row_at = take(static_cast<int>(p.a.bytes(round_up(p.k, s.choice.tile.k))));
    // The tensor core reads seven units past the row. To memcheck, it reads eight whole rows.
    reach = std::max(reach, end + 7 * 32);
    s.makers_scratch_at = take(kMakersSites * kMakersSiteBytes);
    const std::int64_t blocks =
        is_block_scaled(p) ? round_up(p.k, s.choice.tile.k) / kScaleBlock : 1;
    s.row_scale_at = take(static_cast<int>(round_up(8 * blocks, 16)));
  }
  s.partials_at = s.partials_in_ring ? 0 : take(partials_bytes(s));
  // A block that has only one tile is done with the ring by then.
  const int warp_sums = s.row_groups() * 3 * 16 * s.right().rows * 4;
  const bool ring_is_free = is_single(p) && !s.choice.persistent && s.input_stages == 0;
  s.warp_sums_at = ring_is_free && warp_sums <= s.staging_at ? 0 : take(warp_sums);
  const bool builds_maps = s.a.builds_maps() || s.b.builds_maps();
  s.map_draft_at = take(builds_maps ? 128 : 0);
  s.map_slots = builds_maps ? stages + 1 : 0;
  if (is_block_scaled(p)) {
    s.b.first_scale = s.scale_maps > 0 ? 0 : s.a.rows;
    // An odd number of 8s puts the slots of a run in different banks.
    s.scale_slot_size = round_up(s.copied_scales(), 8) | 8;
    s.scales_at = take(s.scale_slots * s.scale_slot_size * 4);
    reach = std::max(reach, end + (slab_rows - s.left().rows) * 4);
  }
  for (EpilogueInput& input : s.inputs) {
    if (along_right(s, input)) input.table_at = take(s.consumers * s.right().rows * 4);
  }
  if (writes_scales(p) && s.choice.swap) s.maxima_at = take((warps + 2) * s.a.rows * 4);
  if (std::ranges::any_of(s.inputs, &EpilogueInput::widens)) s.zeros_at = take(16);
  // The producer is at most a ring ahead, and draws a ticket before it waits for a stage.
  s.ticket_slots = s.follows_progress ? stages + 2 : 0;
  s.tickets_at = take(round_up(4 * s.ticket_slots, 8));
  s.ring_barriers_at = take(2 * stages * 8);
  s.split_barriers_at = take(s.choice.split_k > 1 ? 2 * warps * 8 : 0);
  s.shared_bytes = std::max(end, reach) + std::int64_t{s.choice.stages - stages} * s.stage_bytes();
}

}  // namespace

void lay_out_shared(const Matmul& p, KernelSpec& s) {
  s.partials_in_ring = false;
  place_all(p, s);
  // Waiting for the peers' rings takes time, which only a good deal of room repays.
  constexpr int kWorthAWait = 16 << 10;
  const bool ring_is_free = !s.choice.persistent && s.input_stages == 0;
  const int bytes = partials_bytes(s);
  s.partials_in_ring = s.shared_bytes > kSharedPerBlock && s.multiply == Multiply::described &&
                       ring_is_free && bytes >= kWorthAWait && bytes <= s.staging_at;
  if (s.partials_in_ring) place_all(p, s);
}

int most_stages(const Matmul& p, KernelSpec s) {
  const Choice& c = s.choice;
  const int limit = shared_limit(c.blocks_wanted);
  std::int64_t stages = std::min(limit / s.stage_bytes(), kMaxStages);
  constexpr std::int64_t kEnoughStages = 16;
  if (c.stages == 0) stages = std::min(stages, kEnoughStages);
  if (!c.persistent && c.stages == 0) {
    stages = std::min(
        stages, std::max<std::int64_t>(ceil_div(p.k, c.tile.k * c.split_k), 1) + s.input_stages);
  }
  for (s.choice.stages = static_cast<int>(stages); s.choice.stages > 0; --s.choice.stages) {
    lay_out_shared(p, s);
    if (s.shared_bytes <= limit) break;
  }
  return s.choice.stages;
}

void trade_buffer_for_stage(const Matmul& p, KernelSpec& s) {
  if (s.staging_buffers < 2) return;
  // Long tiles seldom store. Short steps wait for memory sooner, and so does a ring of three whose
  // stages are kept for block scales.
  const bool short_steps = s.slabs == 1 && s.scratch == 0;
  const bool keeps_stages = s.opens_at_once && is_block_scaled(p) && !is_ragged(p);
  if (!(has_long_k(p) && (short_steps || keeps_stages)) && s.choice.stages == 0) return;
  const int with_two = most_stages(p, s);
  if (keeps_stages && with_two > 3 && s.choice.stages == 0) return;
  s.staging_buffers = 1;
  const int wanted = s.choice.stages > 0 ? s.choice.stages : most_stages(p, s);
  if (wanted <= with_two) s.staging_buffers = 2;
}

void share_multiprocessor(const Matmul& p, KernelSpec& s) {
  // ptxas needs some slack to meet a cap without spilling. Packed weights find it in shorter runs.
  const int least = s.registers_needed + (p.packing ? -saved_by_shortest_runs(s) : 16);
  const auto fit = [&](int blocks) {
    return s.shared_bytes <= shared_limit(blocks) && blocks * s.threads <= 2048 &&
           std::max(least, producer_registers(p, s) + 8) <= register_limit(s.threads, blocks);
  };
  if (s.makes_a()) s.blocks_per_sm = s.choice.blocks_wanted;
  while (s.producer_registers == 0 && !s.makes_a() && fit(s.blocks_per_sm + 1)) ++s.blocks_per_sm;
  if (s.producer_registers == 0) s.registers = register_limit(s.threads, s.blocks_per_sm);
  if (s.multiply == Multiply::packed && s.registers_needed > s.registers)
    s.run_elements = kShortestRun;

  // Subtiles that leave at once should not wait for each other's buffers.
  while (s.staging_buffers > 0 && s.staging_buffers < s.subtiles() - s.held_subtiles &&
         s.shared_bytes + std::int64_t{s.consumers} * kSubtileBytes <=
             shared_limit(s.blocks_per_sm)) {
    ++s.staging_buffers;
    lay_out_shared(p, s);
  }
  // One step hides only a little storing, so no more are held than have no buffer.
  if (s.opens_at_once) s.held_subtiles = s.subtiles() - s.staging_buffers;
  // Threads free a buffer sooner than TMA does, which matters where there is only one, or where a
  // whole wide tile passes through them in one step.
  const bool short_of_buffers = s.subtiles() == 1 || (s.opens_at_once && s.subtiles() > 2);
  s.cuts_stores = s.tma_store && (is_ragged(p) || s.a.is_elastic()) &&
                  s.columns() >= s.subtile_columns() && !short_of_buffers;
  const auto early = [&](bool in_chain) {
    return static_cast<int>(
        std::clamp<std::int64_t>(early_steps(p, s, in_chain), 1, s.choice.stages));
  };
  s.likely_steps = likely_steps(p, s);
  s.early_steps = early(false);
  s.early_steps_in_chain = early(true);
  // Overlap keeps a stage one step longer, and pays only when a step is long.
  s.steps_overlap =
      s.choice.stages > 2 && s.slabs * s.right().rows >= 64 && s.multiply == Multiply::described;
  const std::int64_t steps = ceil_div(p.k, s.choice.tile.k);
  const bool has_steps = s.choice.generic || steps >= 2 * std::int64_t{s.held_subtiles};
  s.stores_in_turns = s.consumers > 1 && s.held_subtiles > 0 && has_steps && !s.opens_at_once;
  const bool staggers = s.steps_overlap && s.scratch == 0 && s.consumers > 1 &&
                        s.choice.split_k == 1 && !s.skips_idle_slabs;
  // Short steps hide less of an epilogue. The ring holds them all, the one before, and one more.
  const int most = std::min(s.slabs * s.right().rows > 128 ? 2 : 3, s.choice.stages - 2);
  s.staggered_steps = staggers && most > 1 ? most : 0;
}

}  // namespace gemmsmith::hopper
