// Problems that many tests start from.
#pragma once

#include <cstdint>
#include <vector>

#include "device/settings.h"
#include "gemmsmith/problem.h"

namespace gemmsmith::test {

constexpr Packing kMxfp4{Code::e2m1, 32, ScaleType::e8m0}, kNvfp4{Code::e2m1, 16, ScaleType::e4m3};

inline Problem fp8(Scaling scaling, Range m, std::int64_t n, std::int64_t k) {
  return {.m = m, .n = n, .k = k, .a = multiplied(e4m3), .scaling = scaling};
}

inline Problem mixed(Type a, Type b, Range m, std::int64_t n, std::int64_t k) {
  return {.m = m, .n = n, .k = k, .a = a, .b = b, .scaling = Scaling::weight_row};
}

/// One problem for each way of summing and scaling that servers use.
inline std::vector<Problem> each_kind(Range m, std::int64_t n, std::int64_t k) {
  std::vector<Problem> problems{
      {.m = m, .n = n, .k = k}, fp8(Scaling::row, m, n, k), fp8(Scaling::block, m, n, k)};
  if (takes_mixed_types()) problems.push_back(mixed(bf16, e4m3, m, n, k));
  return problems;
}

inline Problem in_form(Problem problem, Form form, Range batch) {
  problem.form = form;
  problem.batch = batch;
  return problem;
}

/// One operand of each extent. The matrix may be D itself, if D is bf16.
inline Problem with_operands(Problem problem) {
  problem.epilogue = "gelu(acc / 8 * gain + shift[n]) * weight[m] + residual[m,n]";
  problem.operands = {{"gain", f32}, {"weight", f16}, {"shift", bf16}, {"residual", bf16}};
  return problem;
}

inline Problem gated(Problem problem, Gating gating) {
  problem.epilogue = "silu(gate / 8) * up";
  problem.gating = gating;
  return problem;
}

inline Problem with_scaled_d(Problem problem) {
  problem.d = e4m3;
  problem.d_scaling = Granularity::block_1x128;
  return problem;
}

}  // namespace gemmsmith::test
