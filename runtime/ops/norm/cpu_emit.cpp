#include "ops/norm/cpu_emit.h"

#include <fmt/format.h>

#include "emit/cpu/elements.h"
#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kPointer;
using ir::Value;

Value square_root(const Value& x) {
  const std::string name = "llvm.sqrt." + x.type.suffix();
  x.function->module().provide(name, fmt::format("declare {0} @{1}({0})", x.type.text(), name));
  return x.function->call(x.type, name, {x});
}

class RowEmitter {
 public:
  RowEmitter(ir::Function& f, const Isa& isa, const NormProblem& problem)
      : f_(f), isa_(isa), p_(problem), k_(f.parameter("k")) {}

  void emit(Type y) {
    if (p_.centered) {
      mean_ = average(
          [&](const Value& j, const Count& count, const Value& sum) { return sum + h(j, count); });
    }
    const Value variance = average([&](const Value& j, const Count& count, const Value& sum) {
      const Value x = centered(j, count);
      return multiply_add(x, x, sum);
    });
    const Value root = square_root(variance + scalar("eps"));
    const Value factor = f_.constant(root.type, 1) / root, offset = scalar("weight_offset");
    // Either result may take an input's place, so both are stored last.
    for_each_vector(f_, "column", k_, isa_.lanes, [&](const Value& j, const Count& count) {
      Value x = centered(j, count);
      if (p_.weight) x = x * (read("weight", *p_.weight, j, count) + offset);
      x = p_.bias ? multiply_add(x, factor, read("bias", *p_.bias, j, count)) : x * factor;
      if (p_.residual) write("sum", p_.x, h(j, count), j, count);
      write("y", y, x, j, count);
    });
  }

 private:
  [[nodiscard]] Value scalar(std::string_view name) const {
    return splat(f_.parameter(name), isa_.lanes);
  }

  [[nodiscard]] Value read(std::string_view name, Type type, const Value& j,
                           const Count& count) const {
    return load_floats(isa_, type, f_.parameter(name) + j * size_of(type), count);
  }

  void write(std::string_view name, Type type, const Value& x, const Value& j,
             const Count& count) const {
    store_elements(isa_, type, x, f_.parameter(name) + j * size_of(type), count);
  }

  // What `add` sums over the row, divided by k, in every lane.
  template <class Add>
  [[nodiscard]] Value average(const Add& add) const {
    const Value zeros = f_.constant(kFloat.vector(isa_.lanes), 0);
    const Value total = fold_lanes(fold_vectors(k_, isa_.lanes, zeros, add), ir::operator+);
    const Value totals = shuffle(total, total, isa_.lanes, [](int) { return 0; });
    return totals / splat(convert("sitofp", k_, kFloat), isa_.lanes);
  }

  [[nodiscard]] Value h(const Value& j, const Count& count) const {
    Value sum = read("x", p_.x, j, count);
    if (p_.residual) sum = sum + read("residual", p_.x, j, count);
    return p_.second_residual ? sum + read("second_residual", p_.x, j, count) : sum;
  }

  // Lanes past the row's end stay 0.
  [[nodiscard]] Value centered(const Value& j, const Count& count) const {
    if (!p_.centered) return h(j, count);
    Value x = h(j, count) - mean_;
    if (!count) return x;
    ir::Values lanes;
    for (int i = 0; i < isa_.lanes; ++i) lanes.push_back(f_.constant(ir::kI64, i));
    const Value numbers = join(lanes);
    return select(less(numbers, splat(*count, isa_.lanes)), x, 0);
  }

  ir::Function& f_;
  const Isa& isa_;
  const NormProblem& p_;
  Value k_, mean_;
};

}  // namespace

std::string emit_norm(const Isa& isa, const NormProblem& p) {
  const Type y = p.granularity == Granularity::none ? *p.y : f32;
  ir::Module module =
      make_module(isa, fmt::format("; gemmsmith: normalises {} to {}, for {} vectors.\n", name(p.x),
                                   name(y), isa.name));
  ir::Function f(module, "normalize",
                 p.centered ? "The LayerNorm of a row." : "The RMSNorm of a row.",
                 {{kPointer, "x"},
                  {kPointer, "residual"},
                  {kPointer, "second_residual"},
                  {kPointer, "weight"},
                  {kPointer, "bias"},
                  {kPointer, "y"},
                  {kPointer, "sum"},
                  {ir::kI64, "k"},
                  {kFloat, "eps"},
                  {kFloat, "weight_offset"}});
  RowEmitter(f, isa, p).emit(y);
  f.finish();
  return module.text();
}

}  // namespace gemmsmith::cpu
