// The coefficients of the cost model that tools/fit fits. Their values are its output for
// tools/fit/h200.json. They rank kernels beside the rest of the model, which has an H100's memory,
// so they overstate the times of an H200.
#pragma once

namespace gemmsmith::hopper {

/// Times are in nanoseconds, and rates in bytes a nanosecond.
struct Coefficients {
  // Where warps divide K.

  /// At which weights reach the chip, and one multiprocessor at most.
  double memory_rate = 4450;
  double sm_memory_rate = 55.7;
  /// The share of a byte of weights that a byte of A counts for there, as it comes from L2.
  double a_from_l2 = 0.394;
  /// At which a multiprocessor decodes weights, and takes in A.
  double decode_rate = 51.6;
  double a_rate = 1280;
  /// A trip through the ring's barriers, which bounds a step however small it is.
  double least_step = 280;
  /// From one kernel's end to the next one's first step, and what that grows by where its blocks
  /// have found no room to wait in.
  double launch = 116;
  double launch_if_full = 1550;
  /// At which the early weights, of all blocks, leave the way clear for A.
  double queue_rate = 18900;
  /// To add up and store 16 by 8 results, and to hear from one more block of a cluster.
  double quad = 103;
  double peer = 19.6;
  /// The shares by which memory slows: where the next kernel loads beside this one, and where a
  /// multiprocessor has only one stage to refill.
  double crowding = 0.2;
  double short_ring = 0.553;

  // Where `wgmma` takes decoded weights.

  /// For each row that Right has fewer than 128: to decode a chunk of a slab, and to start a step.
  double decoded_slab = 0.812;
  double decoded_step = 2.69;
  /// What a lone warpgroup waits in each chunk.
  double decoded_alone = 55.6;

  double int4 = 69.3;
  double fp4 = 112;
  double int4_to_fp8 = 90;
  double fp4_to_fp8 = 130;
  double column = 1.8;
  double fp8_column = 1.1;
  double promoted_column = 0.0173;
  double one_run = 9.21;
  double packed_pause = 19.9;
  double packed_step = 32.4;
  double packed_refill = 210;
  double packed_turn = 0.11;
  double packed_crowding = 0.0356;
  double packed_launch = 1440;
  double packed_launch_if_full = 1150;
  double first_stage_rate = 14200;
  double packed_block = 2.1;
  double split_quad = 96.2;
  double packed_quad = 84;
  double packed_peer = 0.115;
  double packed_cluster = 119;
  double packed_restart = 2.06;
  double packed_a = 0.00384;
  double packed_multicast = 0.0508;
  double packed_rate = 3670;
  double packed_sm_rate = 41;
};

inline constexpr Coefficients kFitted;

}  // namespace gemmsmith::hopper
