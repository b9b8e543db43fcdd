// A kernel calls no library, so it has its own exponential. No function here has a branch, and
// each passes a NaN on.
#include <cmath>
#include <initializer_list>
#include <numbers>

#include "emit/cpu/elements.h"
#include "emit/cpu/parts.h"

namespace gemmsmith::cpu {
namespace {

using ir::Value;

Value constant_like(const Value& x, double number) { return x.function->constant(x.type, number); }

Value negated(const Value& x) { return as_float(as_bits(x) ^ ~kMagnitudeBits); }
Value magnitude(const Value& x) { return as_float(as_bits(x) & kMagnitudeBits); }

// The coefficients start with that of the highest power.
Value polynomial(const Value& x, std::initializer_list<double> coefficients) {
  Value sum = constant_like(x, *coefficients.begin());
  for (const double* next = coefficients.begin() + 1; next != coefficients.end(); ++next) {
    sum = multiply_add(sum, x, constant_like(x, *next));
  }
  return sum;
}

// e^x as power * (1 + excess), where the power is of 2.
struct Exponential {
  Value power, excess;

  [[nodiscard]] Value value() const { return multiply_add(power, excess, power); }
  [[nodiscard]] Value minus_one() const { return multiply_add(power, excess, power - 1); }
};

// x is 0 or less.
Exponential exponential(const Value& x) {
  // The first part of ln 2 is short enough that its multiples are exact.
  constexpr double kLn2High = 0x1.62ep-1, kLn2Low = std::numbers::ln2 - kLn2High;
  // From here down the power's exponent field is 0, and so is the result.
  const Value floor = constant_like(x, -88);
  const Value bounded = select(less(x, floor), floor, x);
  const Value rounded = multiply_add(bounded, std::numbers::log2e, constant_like(x, kRounder));
  const Value n = rounded - kRounder;
  const Value r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  const Value series = polynomial(r, {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2});
  return {as_float((as_bits(rounded) + 127) << 23), multiply_add(r * r, series, r)};
}

Value sigmoid(const Value& x) {
  const Value e = exponential(negated(magnitude(x))).value();
  return select(less(x, 0), e, 1) / (e + 1);
}

Value tanh(const Value& x) {
  const Value e = exponential(magnitude(x) * -2).minus_one();
  return as_float(as_bits(magnitude(e / (e + 2))) | (as_bits(x) & ~kMagnitudeBits));
}

// The normal distribution's tail past |x| is e^(-x^2 / 2) times a smooth function of t. The
// polynomial is a minimax fit to that, within 2.2e-7 of it wherever the tail is a normal f32.
Value gelu(const Value& x) {
  const Value one = constant_like(x, 1);
  const Value t = one / multiply_add(magnitude(x), 0.3125, one);
  const Value fit = polynomial(t, {0.0351425894, -0.134995013, 0.138898402, -0.00310981297,
                                   0.10461273, 0.109925494, 0.124860391, 0.124665312});
  const Value smooth = t * fit;
  const Value tail = smooth * exponential(x * x * -0.5).value();
  const Value rest = one - tail;
  return x * select(less(x, 0), tail, rest);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative u.
Value gelu_tanh(const Value& x) {
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  return x * sigmoid(x * polynomial(x * x, {0.044715 * slope, slope}));
}

// A comparison with a NaN is false, which passes on only a NaN in `other`.
Value choose(const Value& condition, const Value& chosen, const Value& other) {
  return select(condition | is_nan(chosen), chosen, other);
}

}  // namespace

Value apply(Op op, const Value& x, const Value& y) {
  switch (op) {
    case Op::negate:
      return negated(x);
    case Op::relu:
      return select(less(x, 0), constant_like(x, 0), x);
    case Op::gelu:
      return gelu(x);
    case Op::gelu_tanh:
      return gelu_tanh(x);
    case Op::silu:
      return x * sigmoid(x);
    case Op::sigmoid:
      return sigmoid(x);
    case Op::tanh:
      return tanh(x);
    case Op::add:
      return x + y;
    case Op::subtract:
      return x - y;
    case Op::multiply:
      return x * y;
    case Op::divide:
      return x / y;
    case Op::min:
      return choose(less(x, y), x, y);
    default:
      return choose(greater(x, y), x, y);
  }
}

}  // namespace gemmsmith::cpu
