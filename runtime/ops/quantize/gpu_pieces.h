// How quantisers and norms divide a matrix on any GPU, and what their kernels and launches share.
// `kernels/gpu/pieces.cuh` has the terms.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/call.h"
#include "emit/gpu/source.h"
#include "gpu/device.h"
#include "gpu/piece_params.h"

namespace gemmsmith::gpu {

struct PieceSpec {
  /// `holders` is the threads that hold one piece.
  int threads = 0, holders = 0, units = 0;
  int rows = 1, across = 0, run = 0, rounds = 1;
  /// A first kernel finds the tensor's largest magnitude.
  bool measures = false;
  /// The blocks that the compiler is to leave registers for, on one multiprocessor; 0 for its
  /// choice.
  int resident_blocks = 0;

  /// The pieces of a matrix of `m` by `k`.
  [[nodiscard]] std::int64_t pieces(std::int64_t m, std::int64_t k) const;
};

/// Pieces along a row of `k`, as long as it if `most_holders` can hold that with `units` each.
PieceSpec along_rows(std::int64_t k, int units, int most_holders);
/// Each piece is a row, in as many rounds as that takes.
PieceSpec whole_rows(std::int64_t k, int units, int most_holders);

/// One kernel, which calls `function` in `file` with its `params`.
struct PieceKernel {
  std::string entry;
  std::string_view file, function, params;
  std::int64_t k;
  Type in, out;
  Granularity granularity;
  bool given_scale, power_of_two;
  /// Whatever else the file needs.
  std::string definitions{};
};

/// All that `kernel.file` needs but its team.
std::string piece_constants(const PieceSpec& spec, const PieceKernel& kernel);

Program emit_pieces(const Architecture& architecture, const PieceSpec& spec,
                    const PieceKernel& kernel);

inline gemmsmith::Rows rows_of(const View& x) { return {const_cast<void*>(x.data), x.strides.row}; }

/// Launches one kernel, or the two that a tensor's scale takes.
class PieceLauncher {
 public:
  PieceLauncher(const PieceSpec& spec, std::int64_t k, const Options& options)
      : spec_(spec), k_(k), options_(options) {}

  /// To be filled in the order of their launches.
  Modules& modules() { return modules_; }

  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] PieceParams params(std::int64_t m, const View& scale, void* workspace) const;

  template <class Params>
  void launch(Params params, Stream stream) const {
    for (const Module* module : modules_) {
      const auto blocks = std::min<std::int64_t>(params.pieces.turns, most_blocks(*module));
      module->launch(blocks, &params, stream, options_.dependent_launch);
      params.pieces.maxima_count = static_cast<int>(blocks);
    }
  }

 private:
  [[nodiscard]] int most_blocks(const Module& module) const;

  PieceSpec spec_;
  std::int64_t k_;
  Options options_;
  Modules modules_;
};

}  // namespace gemmsmith::gpu
