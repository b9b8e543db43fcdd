// What the specifications of all GPU kernels have in common.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/operand.h"
#include "gemmsmith/schedule.h"
#include "gpu/params.h"

namespace gemmsmith::gpu {

/// In shared memory, the rows of A and B lie in lines of this many bytes.
constexpr int kLineBytes = 128;

/// K advances in chunks of this many elements: one line of the narrower of A and B, or a tile of
/// packed weights.
constexpr int chunk_elements(const Matmul& p) {
  if (p.packing) return PackedForm::kDepth;
  return std::max(p.a.elements(kLineBytes), p.b.elements(kLineBytes));
}

/// A or B.
struct Side {
  int rows = 0;
  Format format{};
  /// A chunk has this many boxes of it, each a line of every row. Codes of 4 bits fill half.
  int boxes = 1;
  /// An elastic tile may be lower than `rows`, by steps of `row_step`, and then takes less time.
  int fewest_rows = rows, row_step = rows;
  /// The tile's offset within a chunk of a stage.
  int at = 0;
  /// The blocks of a cluster that use the same tile.
  int sharers = 1;
  /// Stored with K as its slow dimension.
  bool transposed = false;
  /// Its tile has runs of 8 gates and 8 ups by turns.
  bool gated = false;
  /// Block scales: the rows under one scale, and under one entry of a slot, and the first entry.
  int scale_rows = 1, scale_span = 1, first_scale = 0;
  bool scale_transposed = false;

  /// Those of one chunk.
  [[nodiscard]] int lines() const { return rows * boxes; }
  [[nodiscard]] bool is_elastic() const { return fewest_rows < rows; }
};

/// All that follows from the problem and the tile's `rows`.
Side side_of(const Matmul& problem, Role role, int rows);

std::int64_t leading_stride(const Operand& x, const Strides& strides);

/// The bytes, up to 16, on which every row of an operand starts if its first does. A stride that is
/// M itself gets the benefit of the doubt, since the launcher can fall back on the generic kernel.
int row_alignment(const Matmul& problem, Role role);

struct EpilogueInput {
  TensorId id;
  Type type;
  Extent extent;
};

/// A's and B's scales, unless they are block scales, and then what the formula reads.
std::vector<EpilogueInput> inputs_of(const Matmul& problem);

/// The sizes that are worth compiling in, with 0 for the others.
Tile fixed_sizes(const Matmul& problem);

/// What a launch needs to know of a kernel's blocks.
struct Shape {
  int threads = 0, shared_bytes = 0, cluster = 1;
};

/// The rows of A and of B that one cluster takes, and the rows of tiles in a band of their order.
struct Tiling {
  int m, n, band;

  /// The band's height for `down` rows of tiles, such that the last band is no sliver.
  [[nodiscard]] std::int64_t even_band(std::int64_t down) const;
  /// Exact where the host knows the sizes, and an upper bound where only the device does.
  [[nodiscard]] std::int64_t most_tiles(const Matmul& problem, std::int64_t rows,
                                        std::int64_t batch) const;
};

/// Why a choice is illegal. Of several, the one with the greatest `depth` came closest.
struct Refusal {
  int depth = -1;
  std::string reason;
};

/// Checks rules in order, and words only the refusal that comes closest.
class Rules {
 public:
  explicit Rules(Refusal& closest) : closest_(closest) {}

  template <class... Values>
  bool require(bool holds, fmt::format_string<Values...> reason, Values&&... values) {
    ++depth_;
    if (!holds && depth_ > closest_.depth) {
      closest_ = {depth_, fmt::format(reason, std::forward<Values>(values)...)};
    }
    return holds;
  }

 private:
  Refusal& closest_;
  int depth_ = 0;
};

/// The user's value, or else those worth trying.
template <class T>
std::vector<T> values(const std::optional<T>& set, std::initializer_list<T> defaults) {
  return set ? std::vector<T>{*set} : std::vector<T>(defaults);
}

}  // namespace gemmsmith::gpu
