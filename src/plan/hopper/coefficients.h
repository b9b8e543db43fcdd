// The coefficients of the cost model that tools/fit fits. Their values are its output for
// tools/fit/h200.json. They rank kernels beside the rest of the model, which has an H100's memory,
// so they overstate the times of an H200.
#pragma once

namespace gemmsmith::hopper {

/// Times are in nanoseconds, and rates in bytes a nanosecond.
struct Coefficients {
  // Where warps divide K.

  /// At which weights reach the chip, and one multiprocessor at most.
  double memory_rate = 3770;
  double sm_memory_rate = 47.8;
  /// The share of a byte of weights that a byte of A counts for there, as it comes from L2.
  double a_from_l2 = 0.226;
  /// At which a multiprocessor decodes weights, and takes in A.
  double decode_rate = 67.7;
  double a_rate = 319;
  /// A trip through the ring's barriers, which bounds a step however small it is.
  double least_step = 352;
  /// From one kernel's end to the next one's first step, and what that grows by where its blocks
  /// have found no room to wait in.
  double launch = 783;
  double launch_if_full = 945;
  /// At which the early weights, of all blocks, leave the way clear for A.
  double queue_rate = 10800;
  /// To add up and store 16 by 8 results, and to hear from one more block of a cluster.
  double quad = 86.2;
  double peer = 62.3;
  /// The shares by which memory slows: where the next kernel loads beside this one, and where a
  /// multiprocessor has only one stage to refill.
  double crowding = 0.129;
  double short_ring = 0.4;

  // Where `wgmma` takes decoded weights.

  /// For each row that Right has fewer than 128: to decode a chunk of a slab, and to start a step.
  double decoded_slab = 0.972;
  double decoded_step = 2.28;
  /// What a lone warpgroup waits in each chunk.
  double decoded_alone = 71.2;
};

inline constexpr Coefficients kFitted;

}  // namespace gemmsmith::hopper
