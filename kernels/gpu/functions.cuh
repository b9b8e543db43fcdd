// The operations of an epilogue. Each rounding is spelt out, so that every kernel of a problem
// gives the same bits. The tensor cores wait while these run, so each instruction counts.
#pragma once

#include "gpu/basics.cuh"

namespace gemmsmith::op {

/// A product that has yet to be rounded, so that an addition can take it in.
struct Product {
  float x, y;

  DEVICE operator float() const { return __fmul_rn(x, y); }
};

DEVICE float negate(float x) { return -x; }
DEVICE Product multiply(float x, float y) { return {x, y}; }
DEVICE float subtract(float x, float y) { return __fsub_rn(x, y); }
DEVICE float add(float x, float y) { return __fadd_rn(x, y); }
DEVICE float multiply_add(float x, float y, float z) { return __fmaf_rn(x, y, z); }
DEVICE float add(Product a, float b) { return multiply_add(a.x, a.y, b); }
DEVICE float add(float a, Product b) { return add(b, a); }
DEVICE float add(Product a, Product b) { return add(float(a), b); }

constexpr float kLog2E = 1.44269504f;

/// 1 / (1 + 2^x)
DEVICE float falling_step(float x) { return reciprocal(add(1, power_of_two(x))); }

DEVICE float relu(float x) { return max(x, 0); }
DEVICE float sigmoid(float x) { return falling_step(multiply(x, -kLog2E)); }
DEVICE Product silu(float x) { return multiply(x, sigmoid(x)); }

/// The chip's own tanh has only 11 good bits.
DEVICE float tanh(float x) {
  const float square = multiply(x, x);
  const float series = multiply(multiply_add(square, 2.f / 15, -1.f / 3), square);
  const float far = multiply_add(falling_step(multiply(x, 2 * kLog2E)), -2, 1);
  return square < 1.f / 64 ? multiply_add(series, x, x) : far;
}

DEVICE Product gelu_tanh(float x) {
  constexpr float kSlope = -2 * 0.797884561f * kLog2E;
  const float slope = multiply_add(multiply(x, x), 0.044715f * kSlope, kSlope);
  return multiply(x, falling_step(multiply(x, slope)));
}

/// The logarithm of the normal distribution's tail beyond |x| is a minimax polynomial, which never
/// stops falling. It leaves an error of 5.5e-7 at most.
DEVICE Product gelu(float x) {
  const float t = fabsf(x);
  float logarithm = -4.89855069e-4f;
  logarithm = multiply_add(logarithm, t, 7.21131871e-3f);
  logarithm = multiply_add(logarithm, t, -5.21781854e-2f);
  logarithm = multiply_add(logarithm, t, -0.459563553f);
  logarithm = multiply_add(logarithm, t, -1.15101182f);
  const float tail = power_of_two(multiply_add(logarithm, t, -1));
  return multiply(x, fabsf(subtract(x > 0 ? 1 : 0, tail)));
}

}  // namespace gemmsmith::op
