// The words in which the host describes a kernel.
//
// The tensor core multiplies a Left tile, in slabs of 64 rows, by a Right tile of up to 256 rows.
// A is Left unless the kernel is swapped. K advances in chunks, and one step of the main loop takes
// the chunks of one stage. docs/glossary.md has a picture.
#pragma once

#include "gpu/params.h"

namespace gemmsmith::hopper {

using namespace gpu;

/// The chunks whose block scales are loaded together.
constexpr int kScaleRun = 4;
/// TMA takes only aligned runs. So where a row of A's scales ends in the middle of one, the odd
/// rows have a second map, which starts this many scales before them.
constexpr int kOddRowsLag = kScaleRun / 2;

enum class Load {
  host_map,
  device_map,
  /// A map for each product that TMA can address, and `unaligned` for the others.
  device_map_if_aligned,
  /// By threads, with every row starting on 16 bytes.
  aligned,
  /// By threads, with any alignment.
  unaligned,
  /// As whole tiles of packed weights, which need no map.
  tiles,
};

/// The shared memory in which the warps that make A combine their sums.
constexpr int kMakersSites = 2, kMakersSiteBytes = 64;

constexpr int kMostStagedInputs = 2;

/// A matrix of the epilogue that comes through the ring.
struct StagedInput {
  TensorId id;
  int box_columns;
};

}  // namespace gemmsmith::hopper
