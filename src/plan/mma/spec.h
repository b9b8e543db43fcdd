// Everything about one kernel of the `mma` family that follows from its schedule: the only copy of
// its shared-memory offsets and launch shape. kernels/mma/team.cuh has the terms.
#pragma once

#include <optional>

#include "core/matmul.h"
#include "plan/gpu/architecture.h"
#include "plan/gpu/patches.h"
#include "plan/gpu/spec.h"

namespace gemmsmith::mma {

using namespace gpu;  // NOLINT(google-build-using-namespace): this family extends those terms.

/// A schedule with every field decided.
struct Choice {
  Tile tile{};
  /// 0 for as many as fit, with `blocks_wanted` blocks on a multiprocessor.
  int stages = 0, blocks_wanted = 1;
  /// The teams of a block.
  int split_k = 1;
  bool persistent = false;
  /// Assumes nothing of the problem's sizes or of its operands' alignment.
  bool generic = false;
};

struct Side : gpu::Side {
  /// The bytes that one load moves. Below 4, elements are gathered one by one.
  int granule = 16;
  /// The threads that lie along contiguous memory.
  int run = 8;
  /// The kernel sees for itself whether its granules are aligned.
  bool checked = false;

  [[nodiscard]] bool by_granules() const { return granule >= 4; }
  /// The launcher must see to it.
  [[nodiscard]] bool assumes_alignment() const { return by_granules() && !checked; }
};

struct KernelSpec {
  const Architecture* architecture = nullptr;
  Choice choice;
  Side a, b;
  /// Sizes that are compiled in, or 0.
  Tile fixed{};

  /// A team's warps along M and N, and the chunks of all teams in a stage.
  int warps_m = 1, warps_n = 1, chunks = 1;
  /// B's scales that a chunk's sums take, one after another, for each row.
  int groups = 0;
  /// Sums leave the matrix unit after each of those, or else after each chunk.
  bool promotes = false;
  /// Copies go straight to shared memory, several steps ahead.
  bool runs_ahead = false;
  /// The steps of static weights that are loaded while the previous kernel drains.
  int early_steps = 0;
  /// Rows of tiles in one band of the tile order.
  int band = 1;
  bool reads_patches = false;
  /// Of a convolution's D: its rows lie side by side in memory.
  bool stores_along_rows = false;

  /// `registers` is an estimate.
  int threads = 0, registers = 0, blocks_per_sm = 1;
  int chunk_bytes = 0, scales_at = 0, zeros_at = 0, shared_bytes = 0;

  [[nodiscard]] int warps() const { return warps_m * warps_n * choice.split_k; }
  [[nodiscard]] Tiling tiling() const { return {a.rows, b.rows, band}; }
  [[nodiscard]] Shape shape() const { return {threads, shared_bytes}; }
  [[nodiscard]] Schedule schedule() const;
};

/// The rows of B, and of A, that one matrix instruction takes.
constexpr int kAtomN = 16;
inline int atom_m(const Architecture& architecture) { return architecture.lanes() / 4; }

/// These chips take FP8 in `mma.sync`, but have no instruction for it.
inline bool is_widened_by_ptxas(const Architecture& gpu, const Matmul& p) {
  return is_fp8(p.b.type) && !gpu.is_amd() && gpu.number >= 90 && gpu.number < 120;
}

/// Works out a choice's kernel, which is for a convolution if there is a `product`. If it is
/// illegal, `closest` keeps the deeper of its refusal and the one that it held.
std::optional<KernelSpec> make_spec(const Architecture& gpu, const Matmul& problem,
                                    const Options& options, const Choice& choice, Refusal& closest,
                                    const Product* product = nullptr);

}  // namespace gemmsmith::mma
