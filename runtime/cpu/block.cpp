#include "cpu/block.h"

#include <cstring>
#include <utility>

#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

float read_scale(const Matrix& scales, const Scales& format, std::int64_t row,
                 std::int64_t stretch) {
  if (!format.present) return 1;
  if (format.rows != 1) row = format.are_one() ? 0 : row / format.rows;
  return *reinterpret_cast<const float*>(scales.at(row, stretch));
}

std::int64_t stored_stride(const Matrix& x, const Layout& layout) {
  return layout.transposed ? x.column : x.row;
}

// The strips take even shares of the next span to prefetch, so that memory is busy under them all.
struct Lookahead {
  const std::byte* start = nullptr;
  /// As in `Sweep`.
  std::int64_t run_bytes = 0, pace = 0;
  /// What is shared out: `parts` that lie `stride` apart.
  std::int64_t parts = 0, stride = 0, strips = 1;

  [[nodiscard]] const std::byte* share_of(std::int64_t strip) const {
    return start + strip * parts / strips * stride;
  }
};

// Rows of B that are multiplied together.
struct Span {
  Interval rows;
  /// Where the run of B's rows that it is cut from ends.
  std::int64_t run_end = 0;
  /// Its first sum's place in a row of the whole block's.
  std::int64_t place = 0;
};

class BlockLoops {
 public:
  BlockLoops(const KernelSpec& spec, const EntryPoints& code, const Product& product,
             const Block& block, std::byte* scratch)
      : spec_(spec),
        code_(code),
        x_(product),
        a_(product[Role::a]),
        b_(product[Role::b]),
        rows_(block.rows),
        d_columns_{d_columns(spec.problem, block.columns.first),
                   d_columns(spec.problem, block.columns.size)},
        b_rows_(spec.problem.gating == Gating::halves ? d_columns_ : block.columns),
        scratch_(scratch),
        scale_a_(reinterpret_cast<float*>(scratch + spec.scratch.scale_a)),
        scale_b_(reinterpret_cast<float*>(scratch + spec.scratch.scale_b)) {}

  // With no K at all, one pass of no depth zeroes the sums.
  void run() const {
    Interval depth;
    do {
      depth = {depth.end(), std::min<std::int64_t>(spec_.tile.k, x_.shape.k - depth.end())};
      pass(depth);
    } while (depth.end() < x_.shape.k);
  }

 private:
  void pass(Interval depth) const {
    const bool scaled = is_scaled(spec_.problem);
    const Interval stretches = scaled ? scale_stretches(depth) : Interval{};
    const std::byte* a = prepare_a(depth);
    if (stretches.size > 0) copy_scale_a(stretches);

    std::byte* sums = scratch_ + spec_.scratch.sums;
    for (Span span = first_span(); span.rows.size > 0; span = span_after(span)) {
      if (stretches.size > 0) copy_scale_b(span, stretches);
      if (spec_.holds_block()) sums = scratch_ + spec_.scratch.sums + span.place * kWord;
      sums = multiply_span(sums, a, span, depth);
    }
    if (spec_.holds_block() && depth.end() == x_.shape.k) {
      finish(scratch_ + spec_.scratch.sums, {0, rows_.size}, d_columns_);
    }
  }

  // Returns where the next span's sums start.
  std::byte* multiply_span(std::byte* sums, const std::byte* a, const Span& span,
                           Interval depth) const {
    const bool finishes = depth.end() == x_.shape.k && !spec_.d_in_place && !spec_.holds_block();
    // Sums that nothing needs later take no place of their own.
    const bool keeps = x_.shape.k > spec_.tile.k || spec_.holds_block();
    const Lookahead next = look_ahead(span, depth);
    const Sweep sweep{.b = prepare_b(span.rows, depth),
                      .scale_b = scale_b_,
                      .columns = span.rows.size,
                      .depth = spec_.padded(depth.size),
                      .first = depth.first == 0 ? 1 : 0,
                      .a_stride = spec_.a_in_place ? a_.row : spec_.a_stride,
                      .b_stride = b_stride(),
                      .sums_stride = spec_.sums_stride,
                      .scale_b_stride = spec_.span * kWord,
                      .run_bytes = next.run_bytes,
                      .pace = next.pace,
                      .first_row = span.rows.first % PackedForm::kRows};
    std::int64_t index = 0;
    for (Interval strip; strip.end() < rows_.size; ++index) {
      strip = {strip.end(), strip_height(rows_.size - strip.end())};
      if (spec_.d_in_place) sums = x_[Role::d].writable(rows_.first + strip.first, span.rows.first);
      multiply(sweep, sums, a, strip, next.share_of(index));
      if (finishes) finish(sums, strip, span.rows);
      if (keeps) sums += strip.size * spec_.sums_stride;
    }
    return sums;
  }

  [[nodiscard]] Span span_at(std::int64_t row, std::int64_t end, std::int64_t place) const {
    return {{row, std::min(spec_.span, end - row)}, end, place};
  }

  [[nodiscard]] Span first_span() const { return span_at(b_rows_.first, b_rows_.end(), 0); }

  // With halves, the rows of `up` follow those of `gate`. After the last span comes an empty one.
  [[nodiscard]] Span span_after(const Span& span) const {
    if (span.rows.end() == b_rows_.end() && spec_.problem.gating == Gating::halves) {
      const std::int64_t half = x_.shape.n / 2;
      return span_at(b_rows_.first + half, b_rows_.end() + half, spec_.up_offset);
    }
    return span_at(span.rows.end(), span.run_end, span.place + span.rows.size);
  }

  void multiply(const Sweep& sweep, std::byte* sums, const std::byte* a, Interval strip,
                const std::byte* ahead) const {
    if (sweep.depth == 0) {
      for (std::int64_t i = 0; i < strip.size; ++i) {
        std::memset(sums + i * sweep.sums_stride, 0, sweep.columns * kWord);
      }
      return;
    }
    code_.multiply[strip.size - 1](&sweep, sums, a + strip.first * sweep.a_stride,
                                   scale_a_ + strip.first * spec_.scale_stretches(), ahead);
  }

  // The last span is followed by itself: what lies beyond may be weights that nobody needs.
  [[nodiscard]] const std::byte* read_after(const Span& span, Interval depth) const {
    const Interval next = span_after(span).rows;
    if (next.size > 0) return b_at(next.first, depth.first);
    if (depth.end() < x_.shape.k) return b_at(b_rows_.first, depth.end());
    return b_at(span.rows.first, depth.first);
  }

  // Strips over a streamed B each take a part of every run. The others take whole runs.
  [[nodiscard]] Lookahead look_ahead(const Span& span, Interval depth) const {
    if (spec_.small || depth.size == 0) return {};
    const std::byte* start = read_after(span, depth);
    const std::int64_t strips = ceil_div(rows_.size, kStripRows);
    const auto [runs, bytes] = runs_of(span.rows.size, spec_.padded(depth.size));
    if (spec_.path == Path::streamed) {
      return {start, bytes, ceil_div(Sweep::kFullPace, strips), bytes, 1, strips};
    }
    const std::int64_t words = ceil_div(span.rows.size, spec_.panel_width()) *
                               ceil_div(spec_.padded(depth.size), spec_.per_word());
    // Too few strips leave part of their shares out, since runs with gaps help less.
    const std::int64_t pace = std::min(ceil_div(runs, strips) * Sweep::kFullPace / words,
                                       spec_.fetched_per_word() * Sweep::kFullPace / bytes);
    return {start, bytes, pace, runs, b_stride(), strips};
  }

  // How many unbroken runs of memory hold so much of B, and the bytes of one.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> runs_of(std::int64_t rows,
                                                              std::int64_t depth) const {
    const Matmul& p = spec_.problem;
    if (p.packing) return {ceil_div(rows, PackedForm::kRows), b_at(0, depth) - b_.data};
    if (p.b.layout.transposed) return {depth, p.b.bytes(rows)};
    return {rows, p.b.bytes(depth)};
  }

  // A strip of fewer than four rows has too few sums to keep the multipliers busy, so the last
  // two share their rows evenly.
  static std::int64_t strip_height(std::int64_t left) {
    if (left <= kStripRows) return left;
    return left < 2 * std::int64_t{kStripRows} ? (left + 1) / 2 : kStripRows;
  }

  // Block scales apply in each pass, and the others at the end of the last.
  [[nodiscard]] Interval scale_stretches(Interval depth) const {
    if (!is_block_scaled(spec_.problem)) return {0, depth.end() == x_.shape.k ? 1 : 0};
    return {depth.first / kScaleBlock, ceil_div(depth.size, kScaleBlock)};
  }

  [[nodiscard]] const std::byte* prepare_a(Interval depth) const {
    std::byte* packed = scratch_ + spec_.scratch.a;
    if (depth.size == 0) return packed;
    if (spec_.a_in_place) return a_.at(rows_.first, depth.first);
    const std::int64_t stride = stored_stride(a_, spec_.problem.a.layout);
    if (x_.gather.index == nullptr) {
      code_.pack_a(packed, a_.at(rows_.first, depth.first), stride, rows_.size, depth.size, 0);
      return packed;
    }
    for (std::int64_t i = 0; i < rows_.size; ++i) {
      std::byte* line = packed + i * spec_.a_stride;
      if (const auto row = mapped_row(x_.gather, rows_.first + i)) {
        code_.pack_a(line, a_.at(*row, depth.first), stride, 1, depth.size, 0);
      } else {
        std::memset(line, 0, spec_.a_stride);
      }
    }
    return packed;
  }

  [[nodiscard]] const std::byte* prepare_b(Interval span, Interval depth) const {
    std::byte* packed = scratch_ + spec_.scratch.b;
    if (depth.size == 0) return packed;
    const std::byte* source = b_at(span.first, depth.first);
    if (spec_.path == Path::streamed) return source;
    code_.pack_b(packed, source, b_stride(), span.size, spec_.padded(depth.size),
                 span.first % PackedForm::kRows);
    return packed;
  }

  // Of packed weights, it gives the tile that holds the element.
  [[nodiscard]] const std::byte* b_at(std::int64_t row, std::int64_t k) const {
    const std::optional<Packing>& packing = spec_.problem.packing;
    if (!packing) return b_.at(row, k);
    return b_.data + row / PackedForm::kRows * b_stride() + PackedForm(*packing).slab_bytes(k);
  }

  [[nodiscard]] std::int64_t b_stride() const {
    const Matmul& p = spec_.problem;
    return p.packing ? PackedForm(*p.packing).slab_bytes(p.k) : stored_stride(b_, p.b.layout);
  }

  void copy_scale_a(Interval stretches) const {
    const Scales& format = spec_.problem.a.scales;
    for (std::int64_t i = 0; i < rows_.size; ++i) {
      const auto row = mapped_row(x_.gather, rows_.first + i);
      for (std::int64_t c = 0; c < stretches.size; ++c) {
        scale_a_[i * spec_.scale_stretches() + c] =
            row ? read_scale(x_[Role::scale_a], format, *row, stretches.first + c) : 0;
      }
    }
  }

  // Those that the epilogue applies lie as the sums of a row do.
  void copy_scale_b(const Span& span, Interval stretches) const {
    const Scales& format = spec_.problem.b.scales;
    const bool held = spec_.holds_block() && !is_block_scaled(spec_.problem);
    float* scales = scale_b_ + (held ? span.place : 0);
    for (std::int64_t j = 0; j < span.rows.size; ++j) {
      for (std::int64_t c = 0; c < stretches.size; ++c) {
        scales[c * spec_.span + j] =
            read_scale(x_[Role::scale_b], format, span.rows.first + j, stretches.first + c);
      }
    }
  }

  void finish(std::byte* sums, Interval strip, Interval columns) const {
    const Ending ending{x_.matrices.data(),  scale_b_,          spec_.sums_stride, spec_.up_offset,
                        spec_.problem.alpha, spec_.problem.beta};
    const std::int64_t together = x_.scatter.index == nullptr ? strip.size : 1;
    for (std::int64_t i = 0; i < strip.size; i += together) {
      const auto row = mapped_row(x_.scatter, rows_.first + strip.first + i);
      if (!row) continue;
      code_.finish(&ending, sums + i * spec_.sums_stride, scale_a_ + strip.first + i, *row,
                   together, columns.first, columns.size);
    }
  }

  const KernelSpec& spec_;
  const EntryPoints& code_;
  const Product& x_;
  const Matrix &a_, &b_;
  /// With halves, `b_rows_` are those of `gate`.
  Interval rows_, d_columns_, b_rows_;
  std::byte* scratch_;
  float *scale_a_, *scale_b_;
};

}  // namespace

void compute_block(const KernelSpec& spec, const EntryPoints& code, const Product& product,
                   const Block& block, std::byte* scratch) noexcept {
  BlockLoops(spec, code, product, block, scratch).run();
}

}  // namespace gemmsmith::cpu
