// What Hopper adds to the kernel's argument. The host fills it in, so this file is plain C++.
#pragma once

#include "gpu/params.h"
#include "gpu/piece_params.h"

namespace gemmsmith::hopper {

using namespace gpu;

/// The driver's opaque description of a tensor, for the Tensor Memory Accelerator.
struct alignas(64) TensorMap {
  unsigned char bytes[128];
};

/// Cache policies, as `createpolicy` encodes them.
constexpr unsigned long long kEvictNormal = 0x1000000000000000, kEvictFirst = 0x12F0000000000000;

/// What stands for the experts' ends, where their rows are not sorted.
struct Picks {
  /// One for each row of D: int64 if they are wide, or else int32.
  const void* ids;
  bool are_wide;
  /// Those that share a row of D, and the rows of D that share one of A.
  Divisor clusters, rows;
};

/// The lines in a box of `cut_map`.
constexpr int kCutLines = 64;

struct Params : gpu::Params {
  /// Of A and B: for whole tiles, and for the `edge_rows` that are left over after them, or strips.
  TensorMap maps[2], edge_maps[2];
  /// Of D: for whole subtiles, for those that a tile's rim cuts short, and for any fewer rows.
  TensorMap subtile_map, rim_map, cut_map;
  /// Of the matrices of the epilogue that come through the ring.
  TensorMap input_maps[2];
  /// Of the block scales of A, if TMA brings them.
  TensorMap scale_maps[2];
  int edge_rows[2];
  /// How L2 is to treat the lines of A and of B.
  unsigned long long policies[2];

  bool d_mapped;
  /// All but A and its scales is older than the previous kernel.
  bool only_a_is_new;
  /// Experts have so few rows that a block can guess which weights it will need first.
  bool guesses;
  Picks picks;
  /// Null, or what progress.cuh counts in.
  unsigned long long* progress;
  TensorMap* workspace;
  /// For the warps that make A. A quantiser reads only x, y and `pieces`.
  NormParams makers;
};

}  // namespace gemmsmith::hopper
