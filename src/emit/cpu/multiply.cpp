// The microkernels: a strip of A times a span of B, one register tile at a time.
//
// An element's products are added in an order that depends on neither its strip nor its tile.
#include <fmt/format.h>

#include <cstddef>

#include "core/matmul.h"
#include "emit/cpu/codes.h"
#include "emit/cpu/emit.h"
#include "emit/cpu/parts.h"
#include "emit/cpu/words.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kI32;
using ir::kI64;
using ir::kPointer;
using ir::Value;
using ir::Values;

// Words of K in one turn of the packed loop.
constexpr int kUnroll = 4;

// Lane i of the result is the sum of the lanes of vector i. There is a power of two of them.
Value reduce(Values vectors) {
  const int count = static_cast<int>(vectors.size());
  for (std::size_t left = vectors.size(); left > 1; left /= 2) {
    for (std::size_t i = 0; i < left / 2; ++i) {
      vectors[i] = add_neighbours(vectors[2 * i], vectors[2 * i + 1], vectors[0].type.lanes);
    }
  }
  Value sums = vectors[0];
  while (sums.type.lanes > count) sums = add_neighbours(sums, sums, sums.type.lanes / 2);
  return sums;
}

class Strip {
 public:
  Strip(ir::Function& f, const KernelSpec& spec, int rows)
      : f_(f),
        spec_(spec),
        rows_(rows),
        b_type_(spec.problem.b.type),
        a_(f.parameter("a")),
        b_(field(kPointer, offsetof(Sweep, b))),
        scale_b_(field(kPointer, offsetof(Sweep, scale_b))),
        columns_(field(kI64, offsetof(Sweep, columns))),
        depth_(field(kI64, offsetof(Sweep, depth))),
        first_(spec.small ? f.constant(ir::kI1, 1)
                          : greater(field(kI64, offsetof(Sweep, first)), 0)),
        b_stride_(field(kI64, offsetof(Sweep, b_stride))),
        sums_stride_(field(kI64, offsetof(Sweep, sums_stride))),
        scale_b_stride_(field(kI64, offsetof(Sweep, scale_b_stride))),
        run_bytes_(field(kI64, offsetof(Sweep, run_bytes))),
        pace_(field(kI64, offsetof(Sweep, pace))) {
    // If LLVM saw that rows lie evenly, it would reach each from the last, in one long chain.
    const Value stride = field(kI64, offsetof(Sweep, a_stride));
    for (int row = 0; row < rows; ++row) {
      a_rows_.push_back(spec.a_in_place ? opaque(a_ + stride * row) : a_ + row * spec.a_stride);
    }
  }

  void emit() {
    if (spec_.takes_dots()) {
      f_.loop("column", 0, columns_, spec_.dot_columns(rows_),
              [&](const Value& j) { spec_.problem.packing ? dots_of_codes(j) : dots(j); });
    } else if (spec_.path == Path::packed) {
      f_.loop("column", 0, columns_, spec_.panel_width(), [&](const Value& j) { panel(j); });
    } else {
      const Value whole = columns_ - columns_ % spec_.panel_width();
      f_.loop("column", 0, whole, spec_.panel_width(),
              [&](const Value& j) { unpacked(j, spec_.vectors, std::nullopt); });
      f_.loop("edge", whole, columns_, spec_.isa.lanes,
              [&](const Value& j) { unpacked(j, 1, columns_ - j); });
    }
  }

 private:
  /// Gives a tile's sums over part of K, row by row, each row as one or more vectors.
  using Products = std::function<Values(const Value& begin, const Value& end)>;
  /// Gives one vector of B at a word of K.
  using LoadB = std::function<Value(const Value& word, int vector)>;

  [[nodiscard]] Value field(ir::Type type, std::size_t offset) const {
    return load(type, f_.parameter("sweep") + offset);
  }

  void panel(const Value& column) {
    const Value start = b_ + column * packed_row_bytes(spec_, depth_);
    const LoadB load_b = [&](const Value& word, int vector) {
      const Value line = start + word * (spec_.panel_width() * kWord);
      return load(word_vector(spec_), line + kWord * vector * spec_.isa.lanes);
    };
    const Value words_before = column / spec_.panel_width() * words_in(depth_);
    const auto unrolled_turn = [&](const Value& word, Values sums) {
      if (!spec_.a_in_place) fetch_next_strip(column, word);
      fetch_next_runs(words_before + word, kUnroll);
      for (int i = 0; i < kUnroll; ++i) sums = outer_product(sums, word + i, load_b);
      return sums;
    };
    // Only full strips repay the compiler's time. LLVM reassociates unrolled integers, which spill.
    const bool unrolls =
        rows_ == kStripRows && spec_.word != Word::two_int16 && !spec_.isa.emulated;
    if (!spec_.small) fetch_sums(column);
    for_each_stretch(column, [&](const Value& begin, const Value& end) {
      Values sums = zeros(spec_.vectors);
      const Value first = words_in(begin), last = words_in(end);
      const Value rest = unrolls ? last - (last - first) % kUnroll : first;
      if (unrolls) sums = f_.fold("word", first, rest, kUnroll, sums, unrolled_turn);
      return f_.fold("word", rest, last, 1, sums, [&](const Value& word, const Values& x) {
        fetch_next_runs(words_before + word, 1);
        return outer_product(x, word, load_b);
      });
    });
  }

  void unpacked(const Value& column, int vectors, const Count& count) {
    const auto load_b = [&](const Count& depth) -> LoadB {
      return [&, depth](const Value& word, int vector) {
        const Value k = word * spec_.per_word();
        const int shift = vector * spec_.isa.lanes * size_of(b_type_);
        const Value offset = column * size_of(b_type_) + shift;
        if (shift % kCacheLine == 0) {
          for (int i = 0; i < spec_.per_word(); ++i) fetch_next_span((k + i) * b_stride_, offset);
        }
        const Value address = b_ + offset + k * b_stride_;
        return lifted(spec_, load_across_rows(spec_, b_type_, address, b_stride_, count, depth));
      };
    };
    for_each_stretch(column, [&](const Value& begin, const Value& end) {
      const Value whole = end / spec_.per_word();
      Values sums = outer_products(zeros(vectors), words_in(begin), whole, load_b(std::nullopt));
      if (spec_.per_word() == 1) return sums;
      return outer_products(sums, whole, words_in(end), load_b(end % spec_.per_word()));
    });
  }

  [[nodiscard]] Value words_in(const Value& k) const {
    return (k + (spec_.per_word() - 1)) / spec_.per_word();
  }

  Values outer_products(const Values& sums, const Value& first, const Value& last,
                        const LoadB& load_b) {
    return f_.fold("word", first, last, 1, sums, [&](const Value& word, const Values& x) {
      return outer_product(x, word, load_b);
    });
  }

  // Vectors lie along N, and each word of A is spread over one.
  [[nodiscard]] Values outer_product(const Values& sums, const Value& word,
                                     const LoadB& load_b) const {
    Values b;
    for (int j = 0; j < width_of(sums); ++j) b.push_back(load_b(word, j));
    const Value offset = word * kWord;
    return step(sums, b, [&](int row) {
      return splat(load(word_vector(spec_).vector(0), a_rows_[row] + offset), spec_.isa.lanes);
    });
  }

  // Vectors lie along K. Past the last column, that one is read again.
  void dots(const Value& column) {
    const int width = spec_.dot_columns(rows_);
    const int stride = spec_.isa.lanes * spec_.per_word();
    // FP8 is converted as 16-bit lanes, so two vectors of words cost little more than one.
    const int vectors = is_fp8(b_type_) && (rows_ + 2) * width <= spec_.isa.registers ? 2 : 1;
    const int run = stride * vectors;
    Values lines;
    for (int j = 0; j < width; ++j) lines.push_back(min(column + j, columns_ - 1) * b_stride_);
    const auto whole_turn = [&](const Value& k, const Values& sums) {
      for (const Value& line : lines) fetch_next_span(line, k * size_of(b_type_));
      return dot_step(sums, lines, k, vectors, std::nullopt);
    };
    for_each_stretch(column, [&](const Value& begin, const Value& end) {
      const Value whole = end - (end - begin) % run;
      Values sums = f_.fold("k", begin, whole, run, zeros(width), whole_turn);
      sums = f_.fold("tail", whole, end, stride, sums, [&](const Value& k, const Values& x) {
        return dot_step(x, lines, k, 1, end - k);
      });
      return reduce_rows(sums);
    });
  }

  // The next span's tiles are prefetched in the order of memory, as many bytes as each turn reads.
  void dots_of_codes(const Value& column) {
    const PackedForm form(spec_.problem.packing.value());
    const int width = spec_.dot_columns(rows_), run = run_depth(spec_);
    const int row_bytes = form.tile_bytes / PackedForm::kRows;
    const Value first_row = field(kI64, offsetof(Sweep, first_row));
    Values own;
    for (int j = 0; j < width; ++j) own.push_back(first_row + min(column + j, columns_ - 1));
    const PackedRows lines(spec_, b_, b_stride_, own);
    const auto turn = [&](const Value& k, Values sums) {
      const Value done = (column * depth_ + k * width) * row_bytes / PackedForm::kDepth;
      for (int byte = 0; byte < width * run * row_bytes / PackedForm::kDepth; byte += kCacheLine) {
        fetch_next_span(f_.constant(kI64, byte), done);
      }
      lines.decode(k, [&](int word, const Values& b) {
        const Value offset = (k + word) * kWord;
        sums =
            step(sums, b, [&](int row) { return load(word_vector(spec_), a_rows_[row] + offset); });
      });
      return sums;
    };
    for_each_stretch(column, [&](const Value& begin, const Value& end) {
      return reduce_rows(f_.fold("k", begin, end, run, zeros(width), turn));
    });
  }

  [[nodiscard]] Values reduce_rows(const Values& sums) const {
    const int width = width_of(sums);
    Values rows;
    for (auto row = sums.begin(); row != sums.end(); row += width) {
      rows.push_back(reduce(Values(row, row + width)));
    }
    return rows;
  }

  [[nodiscard]] Values dot_step(Values sums, const Values& lines, const Value& k, int vectors,
                                const Count& count) const {
    const Value start = b_ + k * size_of(b_type_);
    Values runs;
    for (const Value& line : lines) {
      runs.push_back(lifted(spec_, load_along_k(spec_, b_type_, start + line, count, vectors)));
    }
    const int lanes = spec_.isa.lanes;
    for (int v = 0; v < vectors; ++v) {
      Values b;
      for (const Value& run : runs) {
        b.push_back(shuffle(run, run, lanes, [&](int i) { return v * lanes + i; }));
      }
      const Value offset = k * (kWord / spec_.per_word()) + kWord * v * lanes;
      sums =
          step(sums, b, [&](int row) { return load(word_vector(spec_), a_rows_[row] + offset); });
    }
    return sums;
  }

  void fetch_next_span(const Value& line, const Value& offset) const {
    if (spec_.small) return;
    prefetch(f_.parameter("ahead") + (offset * pace_ >> Sweep::kPaceBits) + line, 1);
  }

  void fetch_next_runs(const Value& words_done, int words) const {
    if (spec_.small) return;
    const Value runs = words_done * pace_;
    const Value within = (runs & (Sweep::kFullPace - 1)) * run_bytes_ >> Sweep::kPaceBits;
    const Value address = f_.parameter("ahead") + (runs >> Sweep::kPaceBits) * b_stride_ + within;
    for (std::int64_t byte = 0; byte < words * spec_.fetched_per_word(); byte += kCacheLine) {
      prefetch(address + byte, 2);
    }
  }

  // It arrives in L2 little by little, two rows under each panel.
  void fetch_next_strip(const Value& column, const Value& word) const {
    const Value pair = column / spec_.panel_width() % (kStripRows / 2);
    const Value address = a_ + (pair * 2 + kStripRows) * spec_.a_stride + word * kWord;
    prefetch(address, 2);
    prefetch(address + spec_.a_stride, 2);
  }

  // The sums of a whole block outgrow L2, and the tile's are needed as soon as its loop ends.
  void fetch_sums(const Value& column) const {
    const Value corner = f_.parameter("sums") + column * kWord;
    for (int row = 0; row < rows_; ++row) {
      for (std::int64_t byte = 0; byte < spec_.panel_width() * kWord; byte += kCacheLine) {
        prefetch(corner + sums_stride_ * row + byte, 2);
      }
    }
  }

  [[nodiscard]] int width_of(const Values& tile) const {
    return static_cast<int>(tile.size()) / rows_;
  }

  [[nodiscard]] Values zeros(int width) const {
    return Values(static_cast<std::size_t>(rows_) * width, f_.constant(sum_vector(spec_), 0));
  }

  Values step(const Values& sums, const Values& b, const std::function<Value(int)>& load_a) const {
    Values next;
    for (int row = 0; row < rows_; ++row) {
      const Value a = load_a(row);
      for (const Value& x : b) next.push_back(accumulate(spec_, sums[next.size()], a, x));
    }
    return next;
  }

  void for_each_stretch(const Value& column, const Products& products) {
    const Value zero = f_.constant(kI64, 0);
    if (!is_block_scaled(spec_.problem) && spec_.stretch >= spec_.tile.k) {
      update(products(zero, depth_), column, zero, first_);
      return;
    }
    f_.loop("stretch", 0, depth_, spec_.stretch, [&](const Value& k) {
      const Values tile = products(k, min(k + spec_.stretch, depth_));
      update(tile, column, k / spec_.stretch, first_ & equal(k, 0));
    });
  }

  void update(const Values& tile, const Value& column, const Value& stretch, const Value& first) {
    const int width = width_of(tile);
    const Value corner = f_.parameter("sums") + column * kWord;
    const auto put = [&](bool adds) {
      f_.comment(adds ? "Add the tile to the sums in memory." : "The tile starts the sums.");
      for (int i = 0; const Value& products : tile) {
        const int row = i / width;
        const int shift = i++ % width * products.type.lanes;
        const Value x = as_sum(lowered(products, row, stretch), row, column + shift, stretch);
        const Value address = corner + sums_stride_ * row + shift * kWord;
        store(adds ? x + load(x.type, address) : x, address);
      }
    };
    f_.either(
        first, [&] { put(false); }, [&] { put(true); });
  }

  [[nodiscard]] Value lowered(const Value& products, int row, const Value& stretch) const {
    if (!spec_.lifts_b()) return products;
    const Value excess = load(kI32, a_rows_[row] + spec_.a_room + stretch * kWord);
    return products - splat(excess, products.type.lanes);
  }

  Value as_sum(const Value& products, int row, const Value& column, const Value& stretch) const {
    const bool floating = products.type.is_float();
    if (spec_.integer_sums) return floating ? convert("fptosi", products, kI32) : products;
    const Matmul& p = spec_.problem;
    const float deficit_b = p.packing ? word_deficit(*p.packing) : word_deficit(b_type_);
    Value x = (floating ? products : convert("sitofp", products, kFloat)) *
              (word_deficit(p.a.type) * deficit_b);
    if (!is_block_scaled(spec_.problem)) return x;
    const Value scale_a =
        load(kFloat, f_.parameter("scale_a") + (stretch + row * spec_.scale_stretches()) * kWord);
    const Value scale_b = load(x.type, scale_b_ + stretch * scale_b_stride_ + column * kWord);
    return x * splat(scale_a, x.type.lanes) * scale_b;
  }

  ir::Function& f_;
  const KernelSpec& spec_;
  int rows_;
  Type b_type_;
  Value a_, b_, scale_b_, columns_, depth_, first_;
  Value b_stride_, sums_stride_, scale_b_stride_, run_bytes_, pace_;
  Values a_rows_;
};

}  // namespace

void emit_multiply(ir::Module& module, const KernelSpec& spec) {
  for (int rows = kStripRows; rows > 0; --rows) {
    ir::Function f(module, fmt::format("multiply_{}", rows),
                   fmt::format("A strip of A, {} high, times a span of B.", rows),
                   {{kPointer, "sweep"},
                    {kPointer, "sums"},
                    {kPointer, "a"},
                    {kPointer, "scale_a"},
                    {kPointer, "ahead"}});
    Strip(f, spec, rows).emit();
    f.finish();
  }
}

}  // namespace gemmsmith::cpu
