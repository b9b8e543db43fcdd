// The large problems whose speed is published, under the schedules that they are timed with.
#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

TEST_CASE("The layers of a large model are right from decode to prefill", "[gpu]") {
  std::vector<Case> cases;
  for (const std::int64_t m : {1, 16, 64, 512, 4096}) {
    std::vector<Problem> problems = each_kind(m, 4096, 7168);
    problems.push_back({.m = m, .n = 1280, .k = 8192, .a = int8, .scaling = Scaling::row});
    problems.push_back(fp8(Scaling::tensor, m, 6144, 4096));
    problems.back().fast_accum = true;
    for (const Problem& problem : problems) cases.push_back({problem, {.static_weights = true}});
  }
  expect_right(cases);
}

TEST_CASE("Each layout and each way of loading is right on a full GPU", "[gpu]") {
  const Problem square{.m = 4096, .n = 4096, .k = 1024, .a = f16};
  std::vector<Case> cases;
  for (const bool first : {false, true}) {
    for (const bool second : {false, true}) {
      Problem transposed = square;
      transposed.a_layout.transposed = first;
      transposed.b_layout.transposed = second;
      cases.push_back({transposed});
      cases.push_back({square, {.schedule = {.tma = first && on_hopper(), .persistent = second}}});
    }
  }
  if (on_hopper()) cases.push_back({square, {.schedule = {.device_maps = true}}});
  expect_right(cases);
}

TEST_CASE("A large mixture of experts is right from decode to prefill", "[gpu]") {
  std::vector<Case> cases;
  for (const std::int64_t m : {64, 8192}) {
    for (const Problem& layer : each_kind(m, 1536, 2048)) {
      Problem experts = in_form(layer, Form::experts, 128);
      cases.push_back({experts});
      experts.gather = experts.scatter = true;
      cases.push_back({experts});
    }
  }
  expect_right(cases);
}

}  // namespace
}  // namespace gemmsmith::test
