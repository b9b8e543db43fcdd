#include "harness/estimate.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <numbers>

#include "harness/elements.h"

namespace gemmsmith::harness {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kUlp = 0x1p-23;
// What an activation may lose to approximate exponentials and reciprocals.
constexpr double kActivationRelative = 4e-6, kActivationAbsolute = 1e-6;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double exact(Op op, double x, double y) {
  using std::numbers::pi, std::numbers::sqrt2;
  if (std::isnan(x) || std::isnan(y)) return x + y;
  switch (op) {
    case Op::negate:
      return -x;
    case Op::relu:
      return std::max(x, 0.0);
    case Op::gelu:
      return x * std::erfc(-x / sqrt2) / 2;
    case Op::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))) / 2;
    case Op::silu:
      return x * sigmoid(x);
    case Op::sigmoid:
      return sigmoid(x);
    case Op::tanh:
      return std::tanh(x);
    case Op::add:
      return x + y;
    case Op::subtract:
      return x - y;
    case Op::multiply:
      return x * y;
    case Op::divide:
      return x / y;
    case Op::min:
      return std::min(x, y);
    default:
      return std::max(x, y);
  }
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? kInfinity : std::abs(a - b);
}

bool dips(Op op) { return op == Op::gelu || op == Op::gelu_tanh || op == Op::silu; }

// Every operation is monotonic in each argument, but for the three that dip below zero.
double inherited_error(Op op, Estimate x, Estimate y, double value) {
  double error = 0;
  const auto visit = [&](double u, double v) {
    error = std::max(error, distance(exact(op, u, v), value));
  };
  for (const double u : {x.value - x.error, x.value + x.error}) {
    visit(u, y.value - y.error);
    if (y.error > 0) visit(u, y.value + y.error);
  }
  const double lowest = op == Op::silu ? -1.27846 : -0.752;
  if (dips(op) && std::abs(x.value - lowest) < x.error) visit(lowest, 0);
  return error;
}

// FLT_MIN allows for a subnormal result that is flushed to zero.
double own_error(Op op, Estimate x, Estimate y, double magnitude) {
  switch (op) {
    case Op::negate:
    case Op::relu:
    case Op::min:
    case Op::max:
      return 0;
    case Op::add:
    case Op::subtract:
      return kUlp * (std::abs(x.value) + x.error + std::abs(y.value) + y.error) + FLT_MIN;
    case Op::multiply:
      return kUlp * magnitude + FLT_MIN;
    case Op::divide:
      return 2 * kUlp * magnitude + FLT_MIN;
    default:
      return kActivationRelative * magnitude + kActivationAbsolute;
  }
}

}  // namespace

Estimate apply(Op op, Estimate x, Estimate y) {
  const double value = exact(op, x.value, y.value);
  // The limit of a dipping function at minus infinity is 0, and its formula gives NaN.
  const bool open = std::isinf(x.error) || std::isinf(y.error) ||
                    (op == Op::divide && std::abs(y.value) <= y.error) ||
                    (dips(op) && x.value == -kInfinity);
  if (open) return {value, kInfinity};
  double error = inherited_error(op, x, y, value);
  if (!std::isfinite(value)) return {value, error};
  error += own_error(op, x, y, std::abs(value) + error);
  if (std::abs(value) - error > FLT_MAX) return {std::copysign(kInfinity, value), 0};
  return {value, std::abs(value) + error > FLT_MAX ? kInfinity : error};
}

Estimate evaluate(const Expression& expression, std::span<const Estimate> symbols,
                  std::vector<Estimate>& scratch) {
  scratch.clear();
  for (const Node& node : expression.nodes) {
    const auto argument = [&](int i) {
      return i < arity(node.op) ? scratch[node.arguments[i]] : Estimate{};
    };
    scratch.push_back(node.op == Op::constant ? Estimate{node.constant}
                      : node.op == Op::symbol ? symbols[node.symbol]
                                              : apply(node.op, argument(0), argument(1)));
  }
  return scratch.back();
}

Estimate scale_for(Type type, std::span<const Estimate> results) {
  double low = 0, top = 0, high = 0;
  for (const auto& [value, error] : results) {
    if (std::isinf(error)) high = kInfinity;
    if (std::isnan(value) || std::isinf(error)) continue;
    low = std::max(low, std::abs(value) - error);
    top = std::max(top, std::abs(value));
    high = std::max(high, std::abs(value) + error);
  }
  if (std::isinf(top)) return {top};
  const auto scale = [&](double amax) { return std::max<double>(amax / largest(type), FLT_MIN); };
  return {scale(top),
          std::max(scale(high) - scale(top), scale(top) - scale(low)) + kUlp * scale(high)};
}

Estimate stored_as(Type type, Estimate x, double scale) {
  if (scale != 1) x = apply(Op::divide, x, {scale});
  if (size_of(type) == 1) x = apply(Op::min, apply(Op::max, x, {-largest(type)}), {largest(type)});
  if (type != int32 && std::isfinite(x.value + x.error)) {
    x.error += spacing(type, std::abs(x.value) + x.error) / 2;
  }
  return x;
}

}  // namespace gemmsmith::harness
