// The coefficients of the cost model that tools/fit fits. Their values are its output for
// the timings in that folder, which are an H200's.
#pragma once

namespace gemmsmith::hopper {

/// Times are in nanoseconds, and rates in bytes a nanosecond.
struct Coefficients {
  // Where warps divide K.

  /// At which weights reach the chip, and one multiprocessor at most.
  double memory_rate = 5300;
  double sm_memory_rate = 67.7;
  /// The share of a byte of weights that a byte of A counts for there, as it comes from L2.
  double a_from_l2 = 0.445;
  /// At which a multiprocessor decodes weights, and takes in A.
  double decode_rate = 57.8;
  double a_rate = 32100;
  /// A trip through the ring's barriers, which bounds a step however small it is.
  double least_step = 239;
  /// From one kernel's end to the next one's first step, and what that grows by where its blocks
  /// have found no room to wait in.
  double launch = 602;
  double launch_if_full = 1320;
  /// At which the early weights, of all blocks, leave the way clear for A.
  double queue_rate = 25100;
  /// To add up and store 16 by 8 results, and to hear from one more block of a cluster.
  double quad = 94;
  double peer = 16.5;
  /// The shares by which memory slows: where the next kernel loads beside this one, and where a
  /// multiprocessor has only one stage to refill.
  double crowding = 0.267;
  double short_ring = 0.739;

  // Where `wgmma` takes decoded weights.

  /// For each row that Right has fewer than 128: to decode a chunk of a slab, and to start a step.
  double decoded_slab = 0.378;
  double decoded_step = 2.58;
  /// What a lone warpgroup waits in each chunk.
  double decoded_alone = 51;

  // Where weights are packed.

  /// At which they reach a multiprocessor.
  double packed_rate = 39.4;
  /// To decode a tile. Weights of 8 bits count as FP4.
  double int4_to_16 = 78.6;
  double fp4_to_16 = 121;
  double int4_to_fp8 = 71.3;
  double fp4_to_fp8 = 106;
  /// To multiply it by one row of A, of 16 bits or of FP8.
  double row = 1.59;
  double fp8_row = 0.966;
  /// What a warpgroup waits in each step, and for a ring with only one stage to refill.
  double step_pause = 79.8;
  double refill = 312;
  /// The share by which steps slow where a cluster shares A.
  double multicast = 0.0428;
  /// The share of a multiprocessor's spare places that blocks crowd into.
  double gathering = 0.174;
  /// From one kernel's end to the next one's first step. It grows where blocks have found no room
  /// to wait in, with each block, and if they are persistent.
  double start = 1190;
  double start_if_full = 1220;
  double block = 0.109;
  double persistence = 31.9;
  /// To store 64 by 8 results, with and without a split of K, and to end a cluster's tile.
  double split_quad = 80.5;
  double whole_quad = 48.3;
  double cluster = 232;
  /// From one block's end to the start of the next in its place.
  double restart = 1920;

  // For experts.

  /// At which their weights reach the chip.
  double expert_memory_rate = 4724;
  /// The shares by which that slows: for each further chunk in a stage, each further block on a
  /// multiprocessor, a ring with one chunk on its way, and a launch of one wave.
  double expert_chunk = 0.03539;
  double expert_block = 0.0358;
  double expert_short_ring = 0.1122;
  double expert_last_wave = 0.1631;

  // For experts whose weights are packed.

  /// From one kernel's end to the next one's first step.
  double expert_start = 3953;
  /// The tiles that the busiest multiprocessor has over the mean: of persistent blocks, and of
  /// those that the chip deals out.
  double expert_tail = 0.633;
  double expert_tail_if_dealt = 0.4862;
  /// To decode a tile, to multiply it by one row of A, and to take in 128 bytes of A.
  double expert_int4 = 86.56;
  double expert_fp4 = 102.5;
  double expert_row = 1.449;
  double expert_line = 0.1613;
  /// What a warpgroup spends on a step and on a tile, and on 64 by 8 results: stored directly, or
  /// through shared memory.
  double expert_step = 27.38;
  double expert_tile = 63.98;
  double expert_quad = 84.84;
  double expert_staged_quad = 31.57;
  /// The share by which steps slow for a lone warpgroup.
  double expert_alone = 0.2264;
  /// What a block waits: in each step, for a ring with only one stage to refill, and for its next
  /// tile or the next block.
  double expert_pause = 133;
  double expert_refill = 345.8;
  double expert_next_tile = 400.7;
  double expert_restart = 5232;
};

inline constexpr Coefficients kFitted;

}  // namespace gemmsmith::hopper
