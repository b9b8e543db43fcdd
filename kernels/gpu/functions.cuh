// The operations of an epilogue. Each rounding is spelt out, so that every kernel of a problem
// gives the same bits. The tensor cores wait while these run, so each instruction counts.
#pragma once

#include "gpu/basics.cuh"

namespace gemmsmith::op {

DEVICE float negate(float x) { return -x; }
DEVICE float add(float x, float y) { return __fadd_rn(x, y); }
DEVICE float subtract(float x, float y) { return __fsub_rn(x, y); }
DEVICE float multiply(float x, float y) { return __fmul_rn(x, y); }
DEVICE float multiply_add(float x, float y, float z) { return __fmaf_rn(x, y, z); }

constexpr float kLog2E = 1.44269504f;

/// 1 / (1 + 2^x)
DEVICE float falling_step(float x) { return reciprocal(add(1, power_of_two(x))); }

DEVICE float relu(float x) { return max(x, 0); }
DEVICE float sigmoid(float x) { return falling_step(multiply(x, -kLog2E)); }
DEVICE float silu(float x) { return multiply(x, sigmoid(x)); }

/// The chip's own tanh has only 11 good bits.
DEVICE float tanh(float x) {
  const float square = multiply(x, x);
  const float series = multiply(multiply_add(square, 2.f / 15, -1.f / 3), square);
  const float far = multiply_add(falling_step(multiply(x, 2 * kLog2E)), -2, 1);
  return square < 1.f / 64 ? multiply_add(series, x, x) : far;
}

DEVICE float gelu_tanh(float x) {
  constexpr float kSlope = -2 * 0.797884561f * kLog2E;
  const float slope = multiply_add(multiply(x, x), 0.044715f * kSlope, kSlope);
  return multiply(x, falling_step(multiply(x, slope)));
}

/// relu(x) less |x| times the normal distribution's tail beyond |x|. The tail's logarithm is a
/// minimax polynomial, which leaves an error of 5.5e-7 at most, and gives 0 from 12 on.
DEVICE float gelu(float x) {
  const float t = fminf(fabsf(x), 12);
  float logarithm = -4.89855069e-4f;
  logarithm = multiply_add(logarithm, t, 7.21131871e-3f);
  logarithm = multiply_add(logarithm, t, -5.21781854e-2f);
  logarithm = multiply_add(logarithm, t, -0.459563553f);
  logarithm = multiply_add(logarithm, t, -1.15101182f);
  return multiply_add(-t, power_of_two(multiply_add(logarithm, t, -1)), relu(x));
}

}  // namespace gemmsmith::op
