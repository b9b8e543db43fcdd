// Problems that many tests start from.
#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith::test {

inline Problem fp8(Scaling scaling, Range m, std::int64_t n, std::int64_t k) {
  return {.m = m, .n = n, .k = k, .a = e4m3, .scaling = scaling};
}

/// One problem for each way of summing and scaling that servers use.
inline std::vector<Problem> each_kind(Range m, std::int64_t n, std::int64_t k) {
  return {{.m = m, .n = n, .k = k}, fp8(Scaling::row, m, n, k), fp8(Scaling::block, m, n, k)};
}

inline Problem in_form(Problem problem, Form form, Range batch) {
  problem.form = form;
  problem.batch = batch;
  return problem;
}

}  // namespace gemmsmith::test
