// The epilogue, which every path shares: finished sums become elements of D.
#include "core/types.h"
#include "emit/cpu/elements.h"
#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kI64;
using ir::kPointer;
using ir::Value;

// One vector of D's elements, and the operands that line up with it.
struct Site {
  ir::Function& f;
  const Isa& isa;
  Value row, column;
  Count count;

  [[nodiscard]] Value per_row(std::string_view name) const {
    return splat(load(kFloat, f.parameter(name) + row * kWord), isa.lanes);
  }
  [[nodiscard]] Value per_column(std::string_view name, Type type) const {
    return load_floats(isa, type, f.parameter(name) + column * size_of(type), count);
  }
  [[nodiscard]] Value address_in(const std::string& matrix, Type type) const {
    return f.parameter(matrix) + row * f.parameter(matrix + "_stride") + column * size_of(type);
  }
};

Value evaluate(const Problem& p, const Site& site, Value x) {
  if (*p.d == int32) return x;
  if (!x.type.is_float()) x = convert("sitofp", x, kFloat);
  if (p.scaling != Scaling::none && !is_block(p.scaling)) {
    x = x * site.per_row("scale_a");
    x = x * site.per_column("scale_b", f32);
  }
  x = x * p.alpha;
  if (p.beta != 0) {
    x = multiply_add(load_floats(site.isa, *p.d, site.address_in("c", *p.d), site.count), p.beta,
                     x);
  }
  return p.bias ? x + site.per_column("bias", *p.bias) : x;
}

}  // namespace

void emit_finish(ir::Module& module, const KernelSpec& spec) {
  const Problem& p = spec.problem;
  ir::Function f(module, ir::Function::Linkage::exported, "finish",
                 "The epilogue: from finished sums to D.",
                 {{kPointer, "sums"},
                  {kPointer, "d"},
                  {kI64, "d_stride"},
                  {kI64, "rows"},
                  {kI64, "columns"},
                  {kPointer, "c"},
                  {kI64, "c_stride"},
                  {kPointer, "scale_a"},
                  {kPointer, "scale_b"},
                  {kPointer, "bias"}});
  const ir::Type sum = (spec.integer_sums ? ir::kI32 : kFloat).vector(spec.isa.lanes);
  const Value columns = size_parameter(f, "columns", spec.fixed_n, p.n);
  f.loop("row", 0, f.parameter("rows"), 1, [&](const Value& row) {
    const Value sums = f.parameter("sums") + row * spec.sums_stride;
    for_each_vector(f, "column", columns, sum.lanes, [&](const Value& column, const Count& count) {
      const Site site{f, spec.isa, row, column, count};
      const Value x = evaluate(p, site, load(sum, sums + column * kWord));
      store_elements(spec.isa, *p.d, x, site.address_in("d", *p.d), count);
    });
  });
  f.finish();
}

}  // namespace gemmsmith::cpu
