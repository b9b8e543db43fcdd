#include "harness/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace gemmsmith::harness {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A binary floating-point format. Codes above `largest` are an infinity, if it has one, and NaNs.
struct Format {
  int bits, mantissa_bits, min_exponent;
  std::uint32_t largest, nan;
  bool has_infinity;

  [[nodiscard]] std::uint32_t sign() const { return std::uint32_t{1} << (bits - 1); }
  [[nodiscard]] int exponent(double magnitude) const {
    return std::max(std::ilogb(magnitude), min_exponent);
  }
};

constexpr Format format(Type type) {
  switch (type) {
    case bf16:
      return {16, 7, -126, 0x7f7f, 0x7fff, true};
    case f16:
      return {16, 10, -14, 0x7bff, 0x7fff, true};
    case e4m3:
      return {8, 3, -6, 0x7e, 0x7f, false};
    case e5m2:
      return {8, 2, -14, 0x7b, 0x7f, true};
    case e4m3fnuz:
      return {8, 3, -7, 0x7f, 0x80, false};
    default:
      return {32, 23, -126, 0x7f7fffff, 0x7fffffff, true};
  }
}

bool is_integer(Type type) { return type == int8 || type == int32 || type == int64; }

double value_of(const Format& f, std::uint32_t code) {
  if (code == f.nan) return kNan;
  const double sign = (code & f.sign()) != 0 ? -1 : 1;
  code &= f.sign() - 1;
  if (code > f.largest) return f.has_infinity && code == f.largest + 1 ? sign * kInfinity : kNan;
  // Subnormal numbers share the first binade's spacing, and codes count on through each binade.
  const int binade = std::max(static_cast<int>(code >> f.mantissa_bits) - 1, 0);
  const std::uint32_t steps = code - (binade << f.mantissa_bits);
  return sign * std::ldexp(steps, f.min_exponent + binade - f.mantissa_bits);
}

std::uint32_t code_of(const Format& f, double value) {
  if (std::isnan(value)) return f.nan;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = f.exponent(magnitude);
  const auto steps = std::llrint(std::ldexp(magnitude, f.mantissa_bits - exponent));
  const auto binade = std::int64_t{exponent - f.min_exponent};
  const std::int64_t limit = f.bits == 8 ? f.largest : f.largest + 1;
  const auto code = static_cast<std::uint32_t>(
      std::min<std::int64_t>((binade << f.mantissa_bits) + steps, limit));
  // Where NaN has the code of a negative zero, there is none.
  return std::signbit(value) && (code | f.sign()) != f.nan ? code | f.sign() : code;
}

template <class Stored, class Convert>
void convert(const std::byte* first, std::int64_t step, std::span<double> values,
             Convert to_value) {
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    Stored stored;
    std::memcpy(&stored, first + i * step * std::int64_t{sizeof stored}, sizeof stored);
    values[i] = to_value(stored);
  }
}

template <Type type, class Code>
void look_up(const std::byte* first, std::int64_t step, std::span<double> values) {
  static const std::vector<float> table = [] {
    std::vector<float> all(std::size_t{1} << format(type).bits);
    for (std::uint32_t code = 0; code < all.size(); ++code) {
      all[code] = static_cast<float>(value_of(format(type), code));
    }
    return all;
  }();
  convert<Code>(first, step, values, [](Code code) { return table[code]; });
}

}  // namespace

void decode(Type type, const std::byte* first, std::int64_t step, std::span<double> values) {
  const auto same = [](auto value) { return value; };
  switch (type) {
    case f32:
    case tf32:
      return convert<float>(first, step, values, same);
    case bf16:
      return look_up<bf16, std::uint16_t>(first, step, values);
    case f16:
      return look_up<f16, std::uint16_t>(first, step, values);
    case e4m3:
      return look_up<e4m3, std::uint8_t>(first, step, values);
    case e5m2:
      return look_up<e5m2, std::uint8_t>(first, step, values);
    case e4m3fnuz:
      return look_up<e4m3fnuz, std::uint8_t>(first, step, values);
    case int8:
      return convert<std::int8_t>(first, step, values, same);
    case int32:
      return convert<std::int32_t>(first, step, values, same);
    case int64:
      return convert<std::int64_t>(first, step, values, same);
  }
}

double decode(Type type, const std::byte* element) {
  double value = 0;
  decode(type, element, 1, {&value, 1});
  return value;
}

std::vector<double> decode_all(Type type, std::span<const std::byte> elements) {
  std::vector<double> values(elements.size() / size_of(type));
  decode(type, elements.data(), 1, values);
  return values;
}

void encode(Type type, double value, std::byte* element) {
  static_assert(std::endian::native == std::endian::little);
  std::uint64_t code = 0;
  if (!is_integer(type)) {
    code = code_of(format(type), value);
  } else if (!std::isnan(value)) {
    code = std::llrint(std::clamp(value, -largest(type) - 1, largest(type)));
  }
  std::memcpy(element, &code, size_of(type));
}

Bytes encode_all(Type type, std::span<const double> values) {
  const std::size_t size = size_of(type);
  Bytes elements(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) encode(type, values[i], &elements[i * size]);
  return elements;
}

double largest(Type type) {
  if (is_integer(type)) return type == int8 ? INT8_MAX : type == int32 ? INT32_MAX : 0x1p62;
  return value_of(format(type), format(type).largest);
}

double spacing(Type type, double magnitude) {
  if (is_integer(type)) return 1;
  const Format f = format(type);
  return std::ldexp(1.0, f.exponent(magnitude) - f.mantissa_bits);
}

}  // namespace gemmsmith::harness
