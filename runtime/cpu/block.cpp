#include "cpu/block.h"

#include <algorithm>
#include <cstring>

#include "core/math.h"
#include "core/types.h"

namespace gemmsmith::cpu {
namespace {

float read_scale(const Matrix& scales, Granularity granularity, std::int64_t row,
                 std::int64_t chunk) {
  if (granularity == Granularity::tensor) row = 0;
  if (granularity == Granularity::block_128x128) row /= kScaleBlock;
  return *reinterpret_cast<const float*>(scales.at(row, chunk));
}

std::int64_t stored_stride(const Matrix& x, const Layout& layout) {
  return layout.transposed ? x.column : x.row;
}

// Where one strip starts to prefetch B, how fast, and how much further on the next strip starts.
struct Lookahead {
  const std::byte* address = nullptr;
  std::int64_t pace = 0, step = 0;
};

class BlockLoops {
 public:
  BlockLoops(const KernelSpec& spec, const EntryPoints& code, const Product& product,
             const Block& block, std::byte* scratch)
      : spec_(spec),
        code_(code),
        x_(product),
        rows_(block.rows),
        columns_(block.columns),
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
    const bool scaled = spec_.problem.scaling != Scaling::none;
    const Interval chunks = scaled ? scale_chunks(depth) : Interval{};
    const std::byte* a = prepare_a(depth);
    if (chunks.size > 0) copy_scale_a(chunks);

    std::byte* sums = scratch_ + spec_.scratch.sums;
    for (std::int64_t j = columns_.first; j < columns_.end(); j += spec_.span) {
      const Interval span{j, std::min(spec_.span, columns_.end() - j)};
      const std::byte* b = prepare_b(span, depth);
      if (chunks.size > 0) copy_scale_b(span, chunks);
      Lookahead next = look_ahead(span, depth);
      for (Interval strip; strip.end() < rows_.size; next.address += next.step) {
        strip = {strip.end(), strip_height(rows_.size - strip.end())};
        if (spec_.d_in_place) sums = d_at(rows_.first + strip.first, span.first);
        multiply(sums, a, b, strip, span.size, depth, next);
        if (depth.end() == x_.shape.k && !spec_.d_in_place) finish(sums, strip, span);
        // Sums that no later pass adds to need no place of their own.
        if (x_.shape.k > spec_.tile.k) sums += strip.size * spec_.sums_stride;
      }
    }
  }

  void multiply(std::byte* sums, const std::byte* a, const std::byte* b, Interval strip,
                std::int64_t columns, Interval depth, const Lookahead& next) const {
    if (depth.size == 0) {
      std::memset(sums, 0, strip.size * spec_.sums_stride);
      return;
    }
    code_.multiply(sums, a + strip.first * spec_.a_stride, b, strip.size, columns, depth.size,
                   depth.first == 0 ? 1 : 0, stored_stride(x_.b, spec_.problem.b_layout),
                   scale_a_ + strip.first * spec_.scale_chunks(), scale_b_, next.address,
                   next.pace);
  }

  // The last span is followed by itself: what lies beyond may be weights that nobody needs.
  [[nodiscard]] const std::byte* next_span(Interval span, Interval depth) const {
    if (span.end() < columns_.end()) return x_.b.at(span.end(), depth.first);
    if (depth.end() < x_.shape.k) return x_.b.at(columns_.first, depth.end());
    return x_.b.at(span.first, depth.first);
  }

  // The strips share the prefetching of the next span, so that memory is busy under all of them.
  [[nodiscard]] Lookahead look_ahead(Interval span, Interval depth) const {
    if (spec_.path != Path::streamed || spec_.fixed_k || depth.size == 0) return {};
    const std::int64_t pace = ceil_div(EntryPoints::kFullPace, ceil_div(rows_.size, kStripRows));
    const std::int64_t line = spec_.takes_dots() ? depth.size * x_.b.column : span.size * x_.b.row;
    return {next_span(span, depth), pace, line * pace / EntryPoints::kFullPace};
  }

  // A strip of fewer than four rows has too few sums to keep the multipliers busy, so the last
  // two share their rows evenly.
  static std::int64_t strip_height(std::int64_t left) {
    if (left <= kStripRows) return left;
    return left < 2 * std::int64_t{kStripRows} ? (left + 1) / 2 : kStripRows;
  }

  // Block scales apply in each pass, and the others at the end of the last.
  [[nodiscard]] Interval scale_chunks(Interval depth) const {
    if (!is_block(spec_.problem.scaling)) return {0, depth.end() == x_.shape.k ? 1 : 0};
    return {depth.first / kScaleBlock, ceil_div(depth.size, kScaleBlock)};
  }

  [[nodiscard]] const std::byte* prepare_a(Interval depth) const {
    std::byte* packed = scratch_ + spec_.scratch.a;
    if (depth.size == 0) return packed;
    if (spec_.a_in_place) return x_.a.at(rows_.first, depth.first);
    const std::int64_t stride = stored_stride(x_.a, spec_.problem.a_layout);
    if (x_.gather.index == nullptr) {
      code_.pack_a(packed, x_.a.at(rows_.first, depth.first), stride, rows_.size, depth.size);
      return packed;
    }
    for (std::int64_t i = 0; i < rows_.size; ++i) {
      std::byte* line = packed + i * spec_.a_stride;
      if (const auto row = mapped_row(x_.gather, rows_.first + i)) {
        code_.pack_a(line, x_.a.at(*row, depth.first), stride, 1, depth.size);
      } else {
        std::memset(line, 0, spec_.a_stride);
      }
    }
    return packed;
  }

  [[nodiscard]] const std::byte* prepare_b(Interval span, Interval depth) const {
    std::byte* packed = scratch_ + spec_.scratch.b;
    if (depth.size == 0) return packed;
    const std::byte* source = x_.b.at(span.first, depth.first);
    if (spec_.path == Path::streamed) return source;
    code_.pack_b(packed, source, stored_stride(x_.b, spec_.problem.b_layout), span.size,
                 depth.size);
    return packed;
  }

  void copy_scale_a(Interval chunks) const {
    const Granularity granularity = granularity_a(spec_.problem.scaling);
    for (std::int64_t i = 0; i < rows_.size; ++i) {
      const auto row = mapped_row(x_.gather, rows_.first + i);
      for (std::int64_t c = 0; c < chunks.size; ++c) {
        scale_a_[i * spec_.scale_chunks() + c] =
            row ? read_scale(x_.scale_a, granularity, *row, chunks.first + c) : 0;
      }
    }
  }

  void copy_scale_b(Interval span, Interval chunks) const {
    const Granularity granularity = granularity_b(spec_.problem.scaling);
    for (std::int64_t j = 0; j < span.size; ++j) {
      for (std::int64_t c = 0; c < chunks.size; ++c) {
        scale_b_[c * spec_.span + j] =
            read_scale(x_.scale_b, granularity, span.first + j, chunks.first + c);
      }
    }
  }

  [[nodiscard]] std::byte* d_at(std::int64_t row, std::int64_t column) const {
    return const_cast<std::byte*>(x_.d.at(row, column));
  }

  void finish(const std::byte* sums, Interval strip, Interval span) const {
    const auto operand_at = [&](const Matrix& x, std::int64_t row) {
      return x.data != nullptr ? x.at(row, span.first) : nullptr;
    };
    const std::int64_t together = x_.scatter.index == nullptr ? strip.size : 1;
    for (std::int64_t i = 0; i < strip.size; i += together) {
      const auto row = mapped_row(x_.scatter, rows_.first + strip.first + i);
      if (!row) continue;
      code_.finish(sums + i * spec_.sums_stride, d_at(*row, span.first), x_.d.row, together,
                   span.size, operand_at(x_.c, *row), x_.c.row, scale_a_ + strip.first + i,
                   scale_b_, operand_at(x_.bias, 0));
    }
  }

  const KernelSpec& spec_;
  const EntryPoints& code_;
  const Product& x_;
  Interval rows_, columns_;
  std::byte* scratch_;
  float *scale_a_, *scale_b_;
};

}  // namespace

void compute_block(const KernelSpec& spec, const EntryPoints& code, const Product& product,
                   const Block& block, std::byte* scratch) noexcept {
  BlockLoops(spec, code, product, block, scratch).run();
}

}  // namespace gemmsmith::cpu
