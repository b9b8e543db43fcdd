// Packing: A becomes rows of words, and B panels in which a word of each row lies side by side.
#include "emit/cpu/codes.h"
#include "emit/cpu/parts.h"
#include "emit/cpu/words.h"

namespace gemmsmith::cpu {
namespace {

using ir::kI64;
using ir::kPointer;
using ir::Value;
using ir::Values;

// Replaces each two vectors that lie `distance` apart by two shuffles of them.
template <class Source>
void butterfly(Values& vectors, int distance, Source source) {
  const int lanes = static_cast<int>(vectors.size());
  for (int i = 0; i < lanes; ++i) {
    if ((i & distance) != 0) continue;
    const Value x = vectors[i];
    const Value y = vectors[i + distance];
    vectors[i] = shuffle(x, y, lanes, [&](int lane) { return source(lane, 0); });
    vectors[i + distance] = shuffle(x, y, lanes, [&](int lane) { return source(lane, 1); });
  }
}

// Shuffles are cheapest within 128 bits, so squares of four are transposed and then exchanged.
void transpose(Values& vectors) {
  const int lanes = static_cast<int>(vectors.size());
  for (const int distance : {2, 1}) {
    butterfly(vectors, distance, [&](int lane, int high) {
      return lane % 2 * lanes + lane / 4 * 4 + high * 2 + lane % 4 / 2;
    });
  }
  for (int width = 4; width < lanes; width *= 2) {
    butterfly(vectors, width, [&](int lane, int high) {
      return ((lane & width) != 0 ? lanes : 0) + (lane & ~width) + high * width;
    });
  }
}

class Packer {
 public:
  Packer(ir::Function& f, const KernelSpec& spec, Role role)
      : f_(f),
        spec_(spec),
        panels_(role == Role::b),
        type_(panels_ ? spec.problem.b.type : spec.problem.a.type),
        transposed_((panels_ ? spec.problem.b.layout : spec.problem.a.layout).transposed),
        lines_(panels_ != transposed_ ? spec.isa.lanes : 1),
        source_(f.parameter("source")),
        stride_(f.parameter("stride")),
        rows_(f.parameter("rows")),
        depth_(f.parameter("depth")) {}

  void emit() {
    if (spec_.problem.packing) return panels_ ? from_codes() : in_order_of_codes();
    transposed_ ? from_columns() : from_rows();
    if (!panels_ && spec_.lifts_b()) note_excesses();
  }

 private:
  // `depth` is whole chunks.
  void from_codes() {
    const Value last = rows_ - 1;
    f_.loop("row", 0, round_up(rows_, spec_.panel_width()), lines_, [&](const Value& row) {
      Values own;
      for (int i = 0; i < lines_; ++i)
        own.push_back(f_.parameter("first_row") + min(row + i, last));
      const PackedRows lines(spec_, source_, stride_, own);
      f_.loop("k", 0, depth_, run_depth(spec_), [&](const Value& k) {
        lines.decode(k, [&](int word, const Values& vectors) { put(vectors, row, k + word); });
      });
    });
  }

  // A row is filled out to whole chunks with zeros.
  void in_order_of_codes() {
    constexpr int kDepth = PackedForm::kDepth;
    f_.loop("row", 0, rows_, 1, [&](const Value& row) {
      const Value start = source_ + row * stride_;
      for_each_vector(f_, "k", depth_, kDepth, [&](const Value& k, const Count& count) {
        const Value x =
            load_along_k(spec_, type_, start + k * size_of(type_), count, kDepth / spec_.isa.lanes);
        put({shuffle(x, x, kDepth, [&](int i) { return element_of_word(spec_, i); })}, row, k);
      });
    });
  }

  // A panel is filled out with its last row, and a row with zeros.
  void from_rows() {
    const Value last = rows_ - 1;
    const Value padded = round_up(rows_, panels_ ? spec_.panel_width() : 1);
    f_.loop("row", 0, padded, lines_, [&](const Value& row) {
      Values starts;
      for (int i = 0; i < lines_; ++i) {
        starts.push_back(source_ + (panels_ ? min(row + i, last) : row) * stride_);
      }
      const int step = spec_.isa.lanes * spec_.per_word();
      for_each_vector(f_, "k", depth_, step, [&](const Value& k, const Count& count) {
        const Value offset = k * size_of(type_);
        Values vectors;
        for (const Value& start : starts) {
          const Value address = start + offset;
          if (!count) fetch_ahead(address);
          vectors.push_back(load_along_k(spec_, type_, address, count));
        }
        put(vectors, row, k);
      });
    });
  }

  // Both are filled out with zeros.
  void from_columns() {
    const int lanes = spec_.isa.lanes;
    f_.loop("k", 0, depth_, std::int64_t{lines_} * spec_.per_word(), [&](const Value& k) {
      for_each_vector(f_, "row", rows_, lanes, [&](const Value& row, const Count& count) {
        const Value address = source_ + row * size_of(type_);
        Values vectors;
        for (int i = 0; i < lines_; ++i) {
          const Value wanted = k + i * spec_.per_word();
          const Value exists = less(wanted, depth_);
          const Value at = select(exists, wanted, k);
          const Value start = address + at * stride_;
          if (!count) fetch_ahead(start);
          vectors.push_back(select(
              exists, load_across_rows(spec_, type_, start, stride_, count, depth_ - at), 0));
        }
        put(vectors, row, k);
      });
      if (!panels_) return;
      f_.loop("spare", round_up(rows_, lanes), round_up(rows_, spec_.panel_width()), lanes,
              [&](const Value& row) { put({f_.constant(word_vector(spec_), 0)}, row, k); });
    });
  }

  // They are what the rows would sum to with a B of zeros.
  void note_excesses() {
    const Value zeros = f_.constant(word_vector(spec_), 0), b = lifted(spec_, zeros);
    f_.loop("row", 0, rows_, 1, [&](const Value& row) {
      const Value line = f_.parameter("packed") + row * spec_.a_stride;
      const auto add = [&](const Value& k, const Values& sum) {
        return Values{accumulate(spec_, sum[0], load(zeros.type, line + k), b)};
      };
      // No longer than a pass, whose K is not compiled in.
      const std::int64_t length = spec_.a_room / spec_.scale_stretches();
      f_.loop("stretch", 0, depth_, length, [&](const Value& k) {
        const Values sum =
            f_.fold("k", k, min(k + length, depth_), spec_.isa.lanes * kWord, {zeros}, add);
        store(fold_lanes(sum[0], ir::operator+), line + spec_.a_room + k / length * kWord);
      });
    });
  }

  // A block's lines are too short for the hardware's prefetcher to get going.
  void fetch_ahead(const Value& address) const {
    if (!spec_.small) prefetch(address + stride_ * std::max(lines_, 4), 2);
  }

  void put(Values vectors, const Value& row, const Value& k) const {
    if (vectors.size() > 1) transpose(vectors);
    const int width = spec_.panel_width();
    const Value word = k / spec_.per_word();
    const Value offset = panels_ ? (row - row % width) * packed_row_bytes(spec_, depth_) +
                                       (word * width + row % width) * kWord
                                 : row * spec_.a_stride + word * kWord;
    const Value first = f_.parameter("packed") + offset;
    const std::int64_t step = panels_ ? width * kWord : spec_.a_stride;
    for (std::int64_t i = 0; const Value& vector : vectors) {
      store(panels_ ? lifted(spec_, vector) : vector, first + step * i++);
    }
  }

  ir::Function& f_;
  const KernelSpec& spec_;
  bool panels_;
  Type type_;
  bool transposed_;
  /// Lines of the source that are read together: a square's worth if they are to be transposed.
  int lines_;
  Value source_, stride_, rows_, depth_;
};

}  // namespace

void emit_pack(ir::Module& module, const KernelSpec& spec, Role role) {
  const bool is_a = role == Role::a;
  ir::Function f(module, is_a ? "pack_a" : "pack_b",
                 is_a ? "Converts a block of A to rows of words."
                      : "Converts a span of B to panels, in which rows lie side by side.",
                 {{kPointer, "packed"},
                  {kPointer, "source"},
                  {kI64, "stride"},
                  {kI64, "rows"},
                  {kI64, "depth"},
                  {kI64, "first_row"}});
  Packer(f, spec, role).emit();
  f.finish();
}

}  // namespace gemmsmith::cpu
