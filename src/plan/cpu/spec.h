// One CPU kernel: the only copy of the shapes and offsets that its code and its driver share.
//
// A thread takes a block of D, `tile.m` by `tile.n`, and `tile.k` of K at a time. It converts that
// much of A, and then a `span` of B's rows at a time, which stays in L2. Each strip of A's rows
// stays in L1 while it meets the whole span, and prefetches its share of the next.
//
// No size or stride of the problem is compiled in, so that a few kernels serve all shapes. Sizes
// reach the code only through `path`, `vectors`, `small` and `a_in_place`.
#pragma once

#include <cstdint>

#include "core/matmul.h"
#include "gemmsmith/schedule.h"
#include "plan/cpu/machine.h"
#include "util/math.h"

namespace gemmsmith::cpu {

/// The bytes of a `Word`, and of a sum.
constexpr std::int64_t kWord = 4;
constexpr std::int64_t kCacheLine = 64;
/// The most rows of A in a strip.
constexpr int kStripRows = 6;
/// The most rows in a tile that the planner chooses.
constexpr int kTallestDefault = 1024;

enum class Path {
  packed,    ///< B is converted into panels a few vectors wide.
  streamed,  ///< B is read once, where it lies.
};

/// Byte offsets into a thread's scratch memory.
struct ScratchLayout {
  std::int64_t b = 0, a = 0, scale_a = 0, scale_b = 0, sums = 0, bytes = 0;
};

struct KernelSpec {
  /// Validated.
  Matmul problem;
  Isa isa;
  Path path = Path::packed;
  /// No larger than the problem, but for a layer's range of M. Its N counts B's rows, of which a
  /// gated column of D has two.
  Tile tile;

  Word word = Word::f32;
  /// The sums are int32, and not f32.
  bool integer_sums = false;
  /// Elements of K summed in registers before they are added to the sums in memory.
  std::int64_t stretch = 0;
  /// Vectors across a panel of B. 1 if the kernel `takes_dots()`.
  int vectors = 0;
  /// A multiple of `row_unit()`.
  std::int64_t span = 0;

  /// A is already what packing would make of it, and is read where it lies.
  bool a_in_place = false;
  /// D is the finished sums, which are stored straight into it.
  bool d_in_place = false;
  /// One pass covers K, and B is too small to be worth prefetching.
  bool small = false;
  /// Elements of K that a copied row of A has room for, which the tile's K may not fill.
  std::int64_t a_room = 0;

  /// With `Gating::halves`, a block's sums of `up` start this many words after those of `gate`.
  std::int64_t up_offset = 0;

  /// Bytes from one copied row of A to the next, and from one row of sums to the next.
  std::int64_t a_stride = 0, sums_stride = 0;
  ScratchLayout scratch;

  [[nodiscard]] int per_word() const { return elements_in(word); }
  /// One factor of four int8 must be unsigned, so 128 is added to B's elements. That gives a sum an
  /// excess which depends on A alone. A copied row of A is followed by that of each stretch.
  [[nodiscard]] bool lifts_b() const { return word == Word::four_int8; }
  [[nodiscard]] int panel_width() const { return vectors * isa.lanes; }
  /// The most bytes of the next span that a strip prefetches under one word of a panel. A quarter
  /// of what it reads there is about what memory can give.
  [[nodiscard]] int fetched_per_word() const { return panel_width(); }
  /// Rows of B at whose multiples a block or a span had best start.
  [[nodiscard]] int row_unit() const {
    return problem.packing && takes_dots() ? PackedForm::kRows : panel_width();
  }
  /// The K that the multipliers take for `depth`. Packed weights have only whole chunks.
  [[nodiscard]] std::int64_t padded(std::int64_t depth) const {
    return problem.packing ? round_up(depth, PackedForm::kDepth) : depth;
  }
  /// An element of D depends on sums of other spans, so a block is finished after its last.
  [[nodiscard]] bool holds_block() const { return is_gated(problem) || writes_scales(problem); }
  /// Vectors lie along K, and each sum is reduced across its lanes.
  [[nodiscard]] bool takes_dots() const {
    return path == Path::streamed && !problem.b.layout.transposed;
  }
  /// Scales for each row of A or B that scratch memory holds at once.
  [[nodiscard]] std::int64_t scale_stretches() const {
    return is_block_scaled(problem) ? a_room / kScaleBlock : 1;
  }
  /// Rows of B that a strip of `rows` meets at once, when it `takes_dots()`.
  [[nodiscard]] int dot_columns(int rows) const;
  /// Vector registers that the innermost loop of a full strip occupies.
  [[nodiscard]] int registers() const;
};

/// Rows of B that must stay in one block: a gated pair, or all that a scale of D depends on.
inline int inseparable_rows(const Matmul& p) {
  return (is_gated(p) ? 2 : 1) * (writes_scales(p) ? kScaleBlock : 1);
}

/// A pass over K may end only at a multiple of `kScaleBlock`.
inline bool has_chunks(const Matmul& p) { return is_block_scaled(p) || p.packing; }

Word word_of(const Matmul& problem, const Isa& isa);

/// The most K in a tile that the planner chooses. A multiple of `kScaleBlock`.
int deepest_default(const Matmul& problem, const Isa& isa, Path path);

/// `tile.k` is a multiple of `kScaleBlock` or covers K, if the problem `has_chunks`, and
/// `tile.n` a multiple of `inseparable_rows` or covers N.
KernelSpec make_spec(const Matmul& problem, const Machine& machine, Path path, Tile tile);

}  // namespace gemmsmith::cpu
