#include "gemmsmith/fields.h"

#include "support/catch.h"

namespace gemmsmith::test {
namespace {

TEMPLATE_TEST_CASE("Each enumerator is found by its name, and no other value has one", "", Type,
                   Scaling, Granularity, Form, Extent, Gating) {
  const int count = static_cast<int>(names_of<TestType>().size());
  for (int i = 0; i < count; ++i) CHECK(named<TestType>(name(TestType{i})) == TestType{i});
  CHECK_ERROR(name(TestType{count}), Status::invalid_argument);
}

TEST_CASE("A description tells of each field that is set, in its own words or by its name") {
  Problem p{.m = up_to(8), .n = 64, .k = 32, .a = e4m3, .d = f16};
  CHECK(describe(p) == "m 0..8, n 64, k 32: e4m3 x e4m3 -> f16");
  p.scaling = Scaling::row, p.fast_accum = true, p.beta = 0.1F, p.form = Form::strided;
  p.batch = 3, p.inner_batch = 2, p.b_layout.transposed = true, p.bias_layout.batch_stride = 0;
  CHECK(describe(p) ==
        "m 0..8, n 64, k 32: e4m3 x e4m3 -> f16, row scaling, fast_accum, beta 0.1, strided of 3 "
        "x 2, B transposed, bias batch_stride 0");
}

TEST_CASE("JSON has the fields that are at their defaults only if asked") {
  const Winner winner{.m = {1, 2}, .schedule = {.tma = false}};
  CHECK(to_json(winner) == R"({"m": [1, 2], "schedule": {"tma": false}})");
  CHECK(to_json(winner, Defaults::keep).ends_with(R"(null}, "us": 0.0, "planned_us": 0.0})"));
}

}  // namespace
}  // namespace gemmsmith::test
