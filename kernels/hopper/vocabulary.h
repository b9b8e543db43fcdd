// The words in which the host describes a kernel.
//
// The tensor core multiplies a Left tile, in slabs of 64 rows, by a Right tile of up to 256 rows.
// A is Left unless the kernel is swapped. K advances in chunks of 128 bytes, and one step of the
// main loop takes the chunks of one stage.
#pragma once

namespace gemmsmith::hopper {

/// Indexes `Params::tensors`. A and B also name their axes, M and N.
enum TensorId { kA, kB, kC, kD, kScaleA, kScaleB, kBias };

/// The chunks whose block scales are loaded together.
constexpr int kScaleRun = 4;

enum class Load {
  host_map,
  device_map,
  /// A map for each product that TMA can address, and `unaligned` for the others.
  device_map_if_aligned,
  /// By threads, with every row starting on 16 bytes.
  aligned,
  /// By threads, with any alignment.
  unaligned,
};

/// What an input of the epilogue varies with.
enum class Extent { m, n, scalar, matrix };

}  // namespace gemmsmith::hopper
