#include "emit/cpu/scales.h"

#include <cfloat>

#include "emit/cpu/elements.h"

namespace gemmsmith::cpu {
namespace {

using ir::Value;
using ir::Values;

// Magnitudes are compared by their bits, of which a NaN's are the largest. FP8 keeps a NaN in its
// element. int8 cannot, so there it goes into the scale.
Value cover(Type type, const Value& top, const Value& x) {
  const Value bits = as_bits(x) & kMagnitudeBits;
  return max(top, type == int8 ? bits : select(less(bits, kInfinityBits + 1), bits, 0));
}

Value largest_magnitude(const Isa& isa, const Cell& x, Type type) {
  ir::Function& f = *x.address.function;
  const Value left = x.columns % isa.lanes;
  const Value whole = x.columns - left;
  const auto scan_row = [&](const Value& row, const Values& before) {
    const Value start = x.address + row * x.stride;
    const auto scan = [&](const Count& count) {
      return [&, count](const Value& column, const Values& top) {
        const Value address = start + column * size_of(x.type);
        return Values{cover(type, top[0], load_floats(isa, x.type, address, count))};
      };
    };
    const Values most = f.fold("column", 0, whole, isa.lanes, before, scan(std::nullopt));
    return f.fold("edge", whole, x.columns, isa.lanes, most, scan(left));
  };
  Value top = f.fold("row", 0, x.rows, 1, {f.constant(ir::kI32.vector(isa.lanes), 0)}, scan_row)[0];
  for (int lanes = isa.lanes / 2; lanes > 0; lanes /= 2) {
    const Value low = shuffle(top, top, lanes, [](int i) { return i; });
    top = max(low, shuffle(top, top, lanes, [&](int i) { return lanes + i; }));
  }
  return as_float(top);
}

}  // namespace

void store_scale(const Isa& isa, const Cell& x, Type type, const Value& address) {
  const Value scale = largest_magnitude(isa, x, type) / largest_value(type);
  // In this order, a NaN is kept.
  store(max(address.function->constant(scale.type, FLT_MIN), scale), address);
}

Value load_reciprocal(const Isa& isa, const Value& address) {
  return splat(address.function->constant(ir::kFloat, 1) / load(ir::kFloat, address), isa.lanes);
}

void store_quantized(const Isa& isa, const Cell& x, const Value& scale, const Cell& q) {
  ir::Function& f = *x.address.function;
  const Value reciprocal = load_reciprocal(isa, scale);
  f.loop("row", 0, x.rows, 1, [&](const Value& row) {
    const Value from = x.address + row * x.stride;
    const Value to = q.address + row * q.stride;
    for_each_vector(f, "column", x.columns, isa.lanes, [&](const Value& j, const Count& count) {
      const Value scaled = load_floats(isa, x.type, from + j * size_of(x.type), count) * reciprocal;
      store_elements(isa, q.type, scaled, to + j, count);
    });
  });
}

}  // namespace gemmsmith::cpu
