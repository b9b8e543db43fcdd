#include "ops/quantize/cpu_emit.h"

#include <fmt/format.h>

#include "emit/cpu/parts.h"
#include "emit/cpu/scales.h"

namespace gemmsmith::cpu {
namespace {

using ir::kI64;
using ir::kPointer;

Cell cell_of(const ir::Function& f, const std::string& name, Type type) {
  return {type, f.parameter(name), f.parameter(name + "_stride"), f.parameter("rows"),
          f.parameter("columns")};
}

}  // namespace

std::string emit_quantizer(const Isa& isa, Type x, Type q, bool power_of_two) {
  ir::Module module = make_module(
      isa, fmt::format("; gemmsmith: quantises {} to {}, for {} vectors. Strides count bytes.\n",
                       name(x), name(q), isa.name));

  ir::Function measure(module, "measure", "Writes the scale of x.",
                       {{kPointer, "scale"},
                        {kPointer, "x"},
                        {kI64, "x_stride"},
                        {kI64, "rows"},
                        {kI64, "columns"}});
  store_scale(isa, cell_of(measure, "x", x), q, measure.parameter("scale"), power_of_two);
  measure.finish();

  ir::Function quantize(module, "quantize", "Divides x by its scale, and rounds it.",
                        {{kPointer, "scale"},
                         {kPointer, "x"},
                         {kI64, "x_stride"},
                         {kI64, "rows"},
                         {kI64, "columns"},
                         {kPointer, "q"},
                         {kI64, "q_stride"}});
  store_quantized(isa, cell_of(quantize, "x", x), quantize.parameter("scale"),
                  cell_of(quantize, "q", q));
  quantize.finish();
  return module.text();
}

}  // namespace gemmsmith::cpu
