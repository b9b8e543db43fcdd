#include "emit/cpu/elements.h"

#include <bit>
#include <cmath>

namespace gemmsmith::cpu {
namespace {

using ir::kFloat;
using ir::kHalf;
using ir::kI16;
using ir::kI32;
using ir::Value;

// From the exponent of an f16, shifted into place, to that of an f32.
constexpr int kRebias = (127 - 15) << 23;

ir::Type raw_type(Type type) {
  const int size = size_of(type);
  return size == 4 ? kFloat : size == 2 ? kI16 : ir::kI8;
}

Value from_f16(const Isa& isa, const Value& bits) {
  if (isa.converts_f16) return convert("fpext", convert("bitcast", bits, kHalf), kFloat);
  const Value wide = convert("zext", bits, kI32);
  const Value magnitude = wide & 0x7FFF;
  const Value normal = (magnitude << 13) + kRebias;
  const Value subnormal = as_bits(convert("sitofp", magnitude, kFloat) * 0x1p-24);
  const Value finite = select(less(magnitude, 0x0400), subnormal, normal);
  return as_float(select(less(magnitude, 0x7C00), finite, normal | kInfinityBits) |
                  (wide ^ magnitude) << 16);
}

// Drops the low `bits` bits, rounding to even.
Value round_off(const Value& x, int bits) {
  return (x + ((1 << (bits - 1)) - 1) + (x >> bits & 1)) >> bits;
}

Value to_f16(const Isa& isa, const Value& x) {
  if (isa.converts_f16) return convert("bitcast", convert("fptrunc", x, kHalf), kI16);
  const Value bits = as_bits(x);
  const Value magnitude = bits & kMagnitudeBits;
  const Value normal = min(round_off(magnitude - kRebias, 13), 0x7C00);
  // Beside 0.5, the last place of an f32 is that of a subnormal f16, so the adder rounds.
  const Value subnormal = as_bits(as_float(magnitude) + 0.5) & 0x07FF;
  const Value number = select(less(magnitude, kRebias + (1 << 23)), subnormal, normal);
  const Value result = select(less(magnitude, kInfinityBits + 1), number, 0x7E00);
  return convert("trunc", result | (bits ^ magnitude) >> 16, kI16);
}

Value to_bf16(const Value& x) {
  const Value bits = as_bits(x);
  const Value is_number = less(bits & kMagnitudeBits, kInfinityBits + 1);
  return convert("trunc", select(is_number, round_off(bits, 16), 0x7FC0), kI16);
}

Value to_fp8(Type type, const Value& x) {
  const int mantissa = type == e5m2 ? 2 : 3;
  const int bias = type == e5m2 ? 15 : type == e4m3 ? 7 : 8;
  const int rebias = (127 - bias) << 23;
  const Value bits = as_bits(x);
  const Value magnitude = bits & kMagnitudeBits;
  const Value bounded = min(magnitude, std::bit_cast<int>(largest_value(type)));
  const Value normal = round_off(bounded - rebias, 23 - mantissa);
  // As for f16, the adder rounds a subnormal result.
  const Value subnormal = as_bits(as_float(bounded) + std::ldexp(1, 24 - bias - mantissa)) & 0x7F;
  const Value code = select(less(bounded, rebias + (1 << 23)), subnormal, normal);
  Value sign = (bits ^ magnitude) >> 24;
  // Its NaN has the code of a negative zero.
  if (type == e4m3fnuz) sign = select(greater(code, 0), sign, 0);
  const Value is_number = less(magnitude, kInfinityBits + 1);
  return convert("trunc", select(is_number, code | sign, type == e4m3fnuz ? 0x80 : 0x7F), ir::kI8);
}

Value to_int8(const Value& x) {
  const Value bounded = min(max(x, -128), 127);
  const Value number = select(is_nan(x), x.function->constant(x.type, 0), bounded);
  return convert("trunc", as_bits(number + kRounder), ir::kI8);
}

Value from_float(const Isa& isa, Type type, const Value& x) {
  if (size_of(type) == 4) return x;
  if (size_of(type) == 2) return type == bf16 ? to_bf16(x) : to_f16(isa, x);
  return type == int8 ? to_int8(x) : to_fp8(type, x);
}

// The f16 with the same sign, exponent field and mantissa, or a NaN for a NaN.
Value fp8_as_f16(Type type, const Value& raw) {
  if (type == e5m2) return convert("zext", raw, kI16) << 8;
  // The sign fills bits 15 and 14. The latter is the top of the exponent, and must be cleared.
  const Value wide = convert("sext", raw, kI16);
  const Value shifted = wide << 7;
  if (type == e4m3fnuz) return select(greater(wide, -128), shifted & ~0x4000, 0x7E00);
  // Only a NaN, all ones, carries into bit 14, and so is left with it set.
  return shifted ^ ((shifted + 0x80) & 0x4000);
}

}  // namespace

Value load_raw(Type type, int lanes, const Value& address, const Count& count) {
  const ir::Type raw = raw_type(type).vector(lanes);
  return count ? load_first(raw, address, *count) : load(raw, address);
}

Value to_float(const Isa& isa, Type type, const Value& raw) {
  if (size_of(type) == 4) return raw;
  if (type == bf16) return as_float(convert("zext", raw, kI32) << 16);
  if (type == int8) return convert("sitofp", raw, kFloat);
  return from_f16(isa, type == f16 ? raw : fp8_as_f16(type, raw));
}

void for_each_vector(ir::Function& f, std::string_view name, const Value& extent, int step,
                     const std::function<void(const Value&, const Count&)>& body) {
  const Value left = extent % step;
  const Value whole = extent - left;
  f.loop(name, 0, whole, step, [&](const Value& index) { body(index, std::nullopt); });
  f.when(greater(left, 0), [&] { body(whole, left); });
}

Value fold_vectors(const Value& extent, int step, const Value& initial,
                   const std::function<Value(const Value&, const Count&, const Value&)>& body) {
  ir::Function& f = *extent.function;
  const Value left = extent % step;
  const Value whole = extent - left;
  const auto turn = [&](const Count& count) {
    return [&, count](const Value& index, const ir::Values& carried) {
      return ir::Values{body(index, count, carried[0])};
    };
  };
  const ir::Values most = f.fold("column", 0, whole, step, {initial}, turn(std::nullopt));
  return f.fold("edge", whole, extent, step, most, turn(left))[0];
}

Value fold_lanes(Value x, Value (*combine)(const Value&, const ir::Operand&)) {
  for (int lanes = x.type.lanes / 2; lanes > 0; lanes /= 2) {
    const Value low = shuffle(x, x, lanes, [](int i) { return i; });
    x = combine(low, shuffle(x, x, lanes, [&](int i) { return lanes + i; }));
  }
  return x;
}

Value add_neighbours(const Value& x, const Value& y, int lanes) {
  const Value even = shuffle(x, y, lanes, [](int i) { return 2 * i; });
  return even + shuffle(x, y, lanes, [](int i) { return 2 * i + 1; });
}

Value load_floats(const Isa& isa, Type type, const Value& address, const Count& count) {
  return to_float(isa, type, load_raw(type, isa.lanes, address, count));
}

Value gather_floats(const Isa& isa, Type type, const Value& address, const Value& stride,
                    const Count& count) {
  // Lanes past the count read the last element again.
  ir::Values elements;
  for (int i = 0; i < isa.lanes; ++i) {
    const Value lane = count ? min(*count - 1, i) : address.function->constant(ir::kI64, i);
    elements.push_back(load(raw_type(type), address + lane * stride));
  }
  return to_float(isa, type, join(elements));
}

Value load_splat(const Isa& isa, Type type, const Value& address) {
  return to_float(isa, type, splat(load(raw_type(type), address), isa.lanes));
}

void store_elements(const Isa& isa, Type type, const Value& x, const Value& address,
                    const Count& count) {
  const Value raw = from_float(isa, type, x);
  count ? store_first(raw, address, *count) : store(raw, address);
}

float word_deficit(Type type) {
  if (type == e4m3) return 1 << (15 - 7);
  return type == e4m3fnuz ? 1 << (15 - 8) : 1;
}

}  // namespace gemmsmith::cpu
