// The microkernels: a strip of A times a span of B, one register tile at a time.
//
// An element's products are added in an order that depends on neither its strip nor its tile.
#include <fmt/format.h>

#include "core/math.h"
#include "core/types.h"
#include "emit/cpu/elements.h"
#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kI32;
using ir::kI64;
using ir::kPointer;
using ir::Value;
using ir::Values;

// Adds neighbouring lanes of x followed by y, to give `lanes` sums.
Value add_neighbours(const Value& x, const Value& y, int lanes) {
  const Value even = shuffle(x, y, lanes, [](int i) { return 2 * i; });
  return even + shuffle(x, y, lanes, [](int i) { return 2 * i + 1; });
}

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

Value accumulate(const Value& sum, const Value& a, const Value& b) {
  if (sum.type.is_float()) return multiply_add(a, b, sum);
  // LLVM knows this shape as pmaddwd, or with VNNI as vpdpwssd.
  const int lanes = sum.type.lanes;
  const auto widen = [&](const Value& words) {
    return convert("sext", bitcast(words, ir::kI16.vector(2 * lanes)), kI32);
  };
  const Value wide_a = widen(a);
  const Value products = wide_a * widen(b);
  return sum + add_neighbours(products, products, lanes);
}

class Strip {
 public:
  Strip(ir::Function& f, const KernelSpec& spec, int rows)
      : f_(f),
        spec_(spec),
        rows_(rows),
        b_type_(*spec.problem.b),
        a_(f.parameter("a")),
        b_(f.parameter("b")),
        b_stride_(f.parameter("b_stride")),
        columns_(size_parameter(f, "columns", spec.fixed_n, spec.problem.n)),
        depth_(size_parameter(f, "depth", spec.fixed_k, spec.problem.k)) {}

  void emit() {
    if (spec_.takes_dots()) {
      f_.loop("column", 0, columns_, spec_.dot_columns(rows_), [&](const Value& j) { dots(j); });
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

  void panel(const Value& column) {
    const Value start = b_ + column / spec_.panel_width() * spec_.panel_stride;
    outer_products(column, spec_.vectors, [&](const Value& word, int vector) {
      const Value line = start + word * (spec_.panel_width() * kWord);
      return load(word_vector(spec_), line + kWord * vector * spec_.isa.lanes);
    });
  }

  void unpacked(const Value& column, int vectors, const Count& count) {
    const Value start = b_ + column * size_of(b_type_);
    outer_products(column, vectors, [&](const Value& word, int vector) {
      const Value address = start + vector * spec_.isa.lanes * size_of(b_type_);
      const Value k = word * spec_.per_word;
      if (vector == 0 && !spec_.fixed_k) prefetch(address + k * b_stride_ + 4 * kCacheLine, 2);
      return load_across_rows(spec_, b_type_, address, b_stride_, k, depth_, count);
    });
  }

  // Vectors lie along N, and each word of A is spread over one.
  void outer_products(const Value& column, int vectors, const LoadB& load_b) {
    const auto turn = [&](const Value& word, const Values& sums) {
      Values b;
      for (int j = 0; j < vectors; ++j) b.push_back(load_b(word, j));
      const Value a = a_ + word * kWord;
      return step(sums, b, [&](int row) {
        return splat(load(word_vector(spec_).vector(0), a + row * spec_.a_stride), spec_.isa.lanes);
      });
    };
    for_each_chunk(column, [&](const Value& begin, const Value& end) {
      const Value first = begin / spec_.per_word;
      const Value last = (end + (spec_.per_word - 1)) / spec_.per_word;
      const bool unroll = spec_.path == Path::packed && rows_ >= kStripRows - 1;
      return f_.fold("word", first, last, 1, zeros(vectors), turn, unroll);
    });
  }

  // Vectors lie along K. Past the last column, that one is read again.
  void dots(const Value& column) {
    const int width = spec_.dot_columns(rows_);
    const int stride = spec_.isa.lanes * spec_.per_word;
    Values starts;
    for (int j = 0; j < width; ++j)
      starts.push_back(b_ + min(column + j, columns_ - 1) * b_stride_);
    const Value ahead = b_stride_ * width;
    const auto turn = [&](const Value& k, const Values& sums, const Count& count) {
      const Value offset = k * size_of(b_type_);
      Values b;
      for (const Value& start : starts) {
        if (!count) prefetch(start + offset + ahead, 2);
        b.push_back(load_along_k(spec_, b_type_, start + offset, count));
      }
      const Value a = a_ + k * (kWord / spec_.per_word);
      return step(sums, b,
                  [&](int row) { return load(word_vector(spec_), a + row * spec_.a_stride); });
    };
    for_each_chunk(column, [&](const Value& begin, const Value& end) {
      const Value whole = end - (end - begin) % stride;
      Values sums = f_.fold("k", begin, whole, stride, zeros(width),
                            [&](const Value& k, const Values& x) { return turn(k, x, {}); });
      sums = f_.fold("tail", whole, end, stride, sums,
                     [&](const Value& k, const Values& x) { return turn(k, x, end - k); });
      Values rows;
      for (auto row = sums.begin(); row != sums.end(); row += width) {
        rows.push_back(reduce(Values(row, row + width)));
      }
      return rows;
    });
  }

  Values zeros(int width) const {
    return Values(static_cast<std::size_t>(rows_) * width, f_.constant(word_vector(spec_), 0));
  }

  Values step(const Values& sums, const Values& b, const std::function<Value(int)>& load_a) const {
    Values next;
    for (int row = 0; row < rows_; ++row) {
      const Value a = load_a(row);
      for (const Value& x : b) next.push_back(accumulate(sums[next.size()], a, x));
    }
    return next;
  }

  void for_each_chunk(const Value& column, const Products& products) {
    const Value zero = f_.constant(kI64, 0);
    const Value first = greater(f_.parameter("first"), 0);
    if (spec_.chunk >= spec_.tile.k) {
      const bool only = spec_.problem.k <= spec_.tile.k;
      update(products(zero, depth_), column, zero, only ? f_.constant(ir::kI1, 1) : first);
      return;
    }
    f_.loop("chunk", 0, depth_, spec_.chunk, [&](const Value& k) {
      const Values tile = products(k, min(k + spec_.chunk, depth_));
      update(tile, column, k / spec_.chunk, first & equal(k, 0));
    });
  }

  void update(const Values& tile, const Value& column, const Value& chunk, const Value& first) {
    f_.comment("Add the tile to the sums in memory.");
    const int width = static_cast<int>(tile.size()) / rows_;
    const Value corner = f_.parameter("sums") + column * kWord;
    for (int i = 0; const Value& products : tile) {
      const int row = i / width;
      const int shift = i++ % width * products.type.lanes;
      const Value x = as_sum(products, row, column + shift, chunk);
      const Value address = corner + (row * spec_.sums_stride + shift * kWord);
      store(select(first, x, x + load(x.type, address)), address);
    }
  }

  Value as_sum(const Value& products, int row, const Value& column, const Value& chunk) const {
    const bool floating = products.type.is_float();
    if (spec_.integer_sums) return floating ? convert("fptosi", products, kI32) : products;
    const Value x = (floating ? products : convert("sitofp", products, kFloat)) *
                    (word_deficit(spec_.problem.a) * word_deficit(b_type_));
    if (!is_block(spec_.problem.scaling)) return x;
    const Value scale_a =
        load(kFloat, f_.parameter("scale_a") + (chunk + row * spec_.scale_chunks()) * kWord);
    const Value scale_b =
        load(x.type, f_.parameter("scale_b") + (chunk * spec_.span + column) * kWord);
    return x * splat(scale_a, x.type.lanes) * scale_b;
  }

  ir::Function& f_;
  const KernelSpec& spec_;
  int rows_;
  Type b_type_;
  Value a_, b_, b_stride_, columns_, depth_;
};

}  // namespace

void emit_multiply(ir::Module& module, const KernelSpec& spec) {
  using enum ir::Function::Linkage;
  const std::initializer_list<ir::Parameter> parameters{
      {kPointer, "sums"},    {kPointer, "a"},      {kPointer, "b"}, {kI64, "rows"},
      {kI64, "columns"},     {kI64, "depth"},      {kI64, "first"}, {kI64, "b_stride"},
      {kPointer, "scale_a"}, {kPointer, "scale_b"}};
  ir::Function entry(module, exported, "multiply", "Picks the microkernel for the strip's height.",
                     parameters);
  for (int rows = std::min(spec.tile.m, kStripRows); rows > 0; --rows) {
    const std::string name = fmt::format("multiply_{}", rows);
    ir::Function f(module, internal, name,
                   fmt::format("A strip of A, {} high, times a span of B.", rows), parameters);
    Strip(f, spec, rows).emit();
    f.finish();
    entry.when(equal(entry.parameter("rows"), rows),
               [&] { entry.call(ir::kVoid, name, entry.parameters()); });
  }
  entry.finish();
}

}  // namespace gemmsmith::cpu
