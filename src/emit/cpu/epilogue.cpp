// The epilogue, which every path shares: finished sums become elements of D.
#include <cstddef>
#include <vector>

#include "core/matmul.h"
#include "emit/cpu/elements.h"
#include "emit/cpu/emit.h"
#include "emit/cpu/parts.h"
#include "emit/cpu/scales.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kI64;
using ir::kPointer;
using ir::Value;
using ir::Values;
using Kind = Variable::Kind;

// A `Matrix`, in registers.
struct Place {
  Value data, row, column;

  [[nodiscard]] Value row_at(const Value& i) const { return data + i * row; }
};

class Finisher {
 public:
  Finisher(ir::Function& f, const KernelSpec& spec)
      : f_(f),
        spec_(spec),
        p_(spec.problem),
        isa_(spec.isa),
        scaled_(is_scaled(p_) && !is_block_scaled(p_)),
        first_column_(f.parameter("first_column")),
        columns_(f.parameter("columns")),
        scale_b_(field(kPointer, offsetof(Ending, scale_b))),
        sums_stride_(field(kI64, offsetof(Ending, sums_stride))),
        up_offset_(field(kI64, offsetof(Ending, up_offset))),
        alpha_(splat(field(kFloat, offsetof(Ending, alpha)), isa_.lanes)),
        beta_(splat(field(kFloat, offsetof(Ending, beta)), isa_.lanes)),
        d_(place_of(Role::d)) {
    if (p_.d.scales.present) scale_d_ = place_of(Role::scale_d);
    if (reads_scale_d(p_)) reciprocal_ = load_reciprocal(isa_, scale_d_.data);
    for (const Variable& v : p_.formula.variables) {
      places_.push_back(v.kind == Kind::operand ? place_of(v.role) : Place{});
    }
  }

  void emit() {
    f_.loop("row", 0, f_.parameter("rows"), 1, [&](const Value& i) {
      const Row row = begin_row(i);
      for_each_vector(f_, "column", columns_, isa_.lanes, [&](const Value& j, const Count& count) {
        put(evaluate(row, j, count), row, j, count);
      });
      if (writes_scales(p_)) quantize(row);
    });
  }

 private:
  // What stays the same along a row. D may be an operand too, so LLVM could hoist no load itself.
  struct Row {
    Value index, sums, d, scale_a;
    /// For each operand: its value, or the address of its first element here.
    Values operands;
  };

  [[nodiscard]] Value field(ir::Type type, std::size_t offset) const {
    return load(type, f_.parameter("ending") + offset);
  }

  [[nodiscard]] Place place_of(Role role) const {
    const Value matrices = field(kPointer, offsetof(Ending, matrices));
    const Value matrix = matrices + static_cast<int>(role) * sizeof(Matrix);
    return {load(kPointer, matrix + offsetof(Matrix, data)),
            load(kI64, matrix + offsetof(Matrix, row)),
            load(kI64, matrix + offsetof(Matrix, column))};
  }

  // Along D's columns, only a named vector can have any.
  [[nodiscard]] bool has_gaps(const Variable& v) const {
    return v.role >= Role::named && v.extent == Extent::n &&
           p_.operands[named_index(v.role)].layout.stride > 1;
  }

  [[nodiscard]] Row begin_row(const Value& i) const {
    Row row;
    row.index = f_.parameter("first_row") + i;
    row.sums = f_.parameter("sums") + i * sums_stride_;
    const Value d = d_.row_at(row.index);
    row.d = d + first_column_ * p_.d.bytes(1);
    if (scaled_) row.scale_a = load_splat(isa_, f32, f_.parameter("scale_a") + i * kWord);
    for (std::size_t k = 0; const Variable& v : p_.formula.variables) {
      const Place& place = places_[k++];
      row.operands.push_back(v.kind == Kind::operand ? begin_operand(v, place, row.index)
                                                     : Value{});
    }
    return row;
  }

  [[nodiscard]] Value begin_operand(const Variable& v, const Place& x, const Value& row) const {
    const Value start =
        v.extent == Extent::m || v.extent == Extent::matrix ? x.row_at(row) : x.data;
    if (v.extent == Extent::scalar || v.extent == Extent::m) return load_splat(isa_, v.type, start);
    return start + (has_gaps(v) ? first_column_ * x.row : first_column_ * size_of(v.type));
  }

  // The words that belong to `kind` at D's columns from `j`, from a row laid out as the sums are.
  [[nodiscard]] Value load_words(ir::Type word, const Value& row, Kind kind, const Value& j) const {
    const int side = kind == Kind::up ? 1 : 0;
    if (p_.gating != Gating::interleaved) {
      return load(word.vector(isa_.lanes), row + (side == 1 ? j + up_offset_ : j) * kWord);
    }
    const Value pairs = load(word.vector(2 * isa_.lanes), row + j * (2 * kWord));
    return shuffle(pairs, pairs, isa_.lanes, [&](int lane) { return 2 * lane + side; });
  }

  [[nodiscard]] Value product(const Row& row, Kind kind, const Value& j) const {
    Value x = load_words(spec_.integer_sums ? ir::kI32 : kFloat, row.sums, kind, j);
    if (spec_.integer_sums && p_.d.type != int32) x = convert("sitofp", x, kFloat);
    if (!scaled_) return x;
    x = x * row.scale_a;
    return x * load_words(kFloat, scale_b_, kind, j);
  }

  [[nodiscard]] Value constant(float number) const {
    return f_.constant(kFloat.vector(isa_.lanes), number);
  }

  [[nodiscard]] Value variable(const Row& row, int index, const Value& j,
                               const Count& count) const {
    const Variable& v = p_.formula.variables[index];
    if (v.kind == Kind::alpha) return alpha_;
    if (v.kind == Kind::beta) return beta_;
    if (v.kind != Kind::operand) return product(row, v.kind, j);
    const Value& start = row.operands[index];
    if (v.extent == Extent::scalar || v.extent == Extent::m) return start;
    if (!has_gaps(v)) return load_floats(isa_, v.type, start + j * size_of(v.type), count);
    const Value& stride = places_[index].row;
    return gather_floats(isa_, v.type, start + j * stride, stride, count);
  }

  [[nodiscard]] Value evaluate(const Row& row, const Value& j, const Count& count) const {
    Values values;
    for (const Node& node : p_.formula.nodes) {
      const auto [x, y] = node.arguments;
      values.push_back(node.op == Op::constant ? constant(node.constant)
                       : node.op == Op::symbol ? variable(row, node.symbol, j, count)
                                               : apply(node.op, values[x], values[y]));
    }
    return values.back();
  }

  // Results that wait for their scale take the place of sums that have been read.
  void put(Value x, const Row& row, const Value& j, const Count& count) const {
    if (writes_scales(p_)) return store(x, row.sums + j * kWord);
    if (reads_scale_d(p_)) x = x * reciprocal_;
    store_elements(isa_, p_.d.type, x, row.d + j * p_.d.bytes(1), count);
  }

  void quantize(const Row& row) const {
    const Value scales = scale_d_.row_at(row.index);
    const Value zero = f_.constant(kI64, 0), one = f_.constant(kI64, 1);
    f_.loop("block", 0, columns_, kScaleBlock, [&](const Value& j) {
      const Value scale = scales + (first_column_ + j) / kScaleBlock * scale_d_.column;
      const Value length = min(columns_ - j, kScaleBlock);
      const Cell results{f32, row.sums + j * kWord, zero, one, length};
      store_scale(isa_, results, p_.d.type, scale);
      store_quantized(isa_, results, scale, {p_.d.type, row.d + j, zero, one, length});
    });
  }

  ir::Function& f_;
  const KernelSpec& spec_;
  const Matmul& p_;
  const Isa& isa_;
  bool scaled_;
  Value first_column_, columns_, scale_b_, sums_stride_, up_offset_, alpha_, beta_, reciprocal_;
  Place d_, scale_d_;
  /// For each variable.
  std::vector<Place> places_;
};

}  // namespace

void emit_finish(ir::Module& module, const KernelSpec& spec) {
  ir::Function f(module, "finish", "The epilogue: from finished sums to D.",
                 {{kPointer, "ending"},
                  {kPointer, "sums"},
                  {kPointer, "scale_a"},
                  {kI64, "first_row"},
                  {kI64, "rows"},
                  {kI64, "first_column"},
                  {kI64, "columns"}});
  Finisher(f, spec).emit();
  f.finish();
}

}  // namespace gemmsmith::cpu
