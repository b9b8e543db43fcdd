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
  const auto scan_row = [&](const Value& row, const Values& before) {
    const Value start = x.address + row * x.stride;
    const auto scan = [&](const Value& column, const Count& count, const Value& top) {
      return cover(type, top, load_floats(isa, x.type, start + column * size_of(x.type), count));
    };
    return Values{fold_vectors(x.columns, isa.lanes, before[0], scan)};
  };
  const Value zeros = f.constant(ir::kI32.vector(isa.lanes), 0);
  return as_float(fold_lanes(f.fold("row", 0, x.rows, 1, {zeros}, scan_row)[0], ir::max));
}

Value next_power_of_two(const Value& x) {
  constexpr int kMantissaBits = kMagnitudeBits - kInfinityBits;
  return select(is_nan(x), x, as_float((as_bits(x) + kMantissaBits) & kInfinityBits));
}

}  // namespace

void store_scale(const Isa& isa, const Cell& x, Type type, const Value& address,
                 bool power_of_two) {
  const Value exact = largest_magnitude(isa, x, type) / largest_value(type);
  // In this order, a NaN is kept.
  const Value scale = max(address.function->constant(exact.type, FLT_MIN), exact);
  store(power_of_two ? next_power_of_two(scale) : scale, address);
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
