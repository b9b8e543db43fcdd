// How to compute it.
#pragma once

#include <optional>

namespace gemmsmith {

/// Elements of M, N and K that one thread block (on a CPU, one cache block) takes at a time.
struct Tile {
  int m = 0, n = 0, k = 0;
  bool operator==(const Tile&) const = default;
};

enum class Axis { m, n };

/// The planner fills in what is left unset. It honours what is set, or refuses with the reason.
struct Schedule {
  std::optional<Tile> tile{};
  /// Tiles of A and B that shared memory holds at once.
  std::optional<int> stages{};
  /// Blocks that take neighbouring tiles along `cluster_axis`, and load their common operand once.
  std::optional<int> cluster{};
  std::optional<Axis> cluster_axis{};
  /// Blocks that share one tile's K, or on other GPUs than sm_90a warps of one block. Their sums
  /// are added in a fixed order.
  std::optional<int> split_k{};
  /// False uses the Tensor Memory Accelerator neither for loads nor for stores.
  std::optional<bool> tma{};
  /// Blocks stay resident and loop over tiles.
  std::optional<bool> persistent{};
  /// B takes the tensor core's 64-row side, so that the tile's M may be any multiple of 8.
  std::optional<bool> swap{};
  /// The kernel builds the tensor maps of A and B, in `Args::workspace`.
  std::optional<bool> device_maps{};

  bool operator==(const Schedule&) const = default;
};

struct Options {
  Schedule schedule{};
  /// Promises that no kernel still running at a launch writes B, which may then be read early.
  bool static_weights = false;
  /// Lets the kernel start while the one before it drains. Stream order is kept.
  bool dependent_launch = true;
  /// A row's bits depend neither on M nor on the other rows.
  bool batch_invariant = false;
  /// The most multiprocessors that a launch may occupy on a GPU; 0 for all.
  int max_sms = 0;
  /// The most threads that a launch may use on a CPU; 0 for one a core.
  int max_threads = 0;

  bool operator==(const Options&) const = default;
};

}  // namespace gemmsmith
