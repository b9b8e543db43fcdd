// Epilogues, gated pairs and FP8 outputs. Every test's name starts with "epilogue".
#include <cfloat>
#include <cmath>

#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::decode_all;
using harness::encode_all;
using harness::named_role;

// The schedule on a GPU. A CPU has no such choices, and plans for itself.
Options on_hopper_with(const Schedule& schedule) { return {on_hopper() ? schedule : Schedule{}}; }

// D is `function` of the operand x alone, since the product is 0.
Case applied_to(const std::vector<double>& x, const std::string& function) {
  Case c{
      {.m = 1, .n = std::ssize(x), .k = 16, .d = f32, .epilogue = function, .operands = {{"x"}}}};
  c.setup.values = {{Role::a, Bytes(32)}, {named_role(0), encode_all(f32, x)}};
  return c;
}

std::vector<double> result_of(const Case& c) {
  return decode_all(c.problem.d.value(), checked(c).workload.read(Role::d));
}

TEST_CASE("epilogue: each function is accurate over all of f32") {
  std::vector<double> x{0, -0.0, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};
  for (int i = -12 * 128; i <= 12 * 128; ++i) x.push_back(i / 128.0 + 1e-3);
  for (int i = -140 * 4; i < 128 * 4; ++i) x.push_back((i % 2 == 0 ? 1 : -1) * std::exp2(i / 4.0));
  std::vector<Case> cases;
  for (const char* function :
       {"relu(acc + x[n])", "gelu(acc + x[n])", "gelu_tanh(acc + x[n])", "silu(acc + x[n])",
        "sigmoid(acc + x[n])", "tanh(acc + x[n])", "clamp(acc - x[n], -2, 0.5)",
        "min(1, acc + x[n]) * max(-3, -x[n])", "3 / (acc + x[n])"}) {
    cases.push_back(applied_to(x, function));
  }
  expect_right(cases);
}

TEST_CASE("epilogue: infinities pass through and saturate in FP8") {
  const std::vector<double> x{INFINITY, -INFINITY, 1e30, -500, 0, 17, 19};
  Case c = applied_to(x, "acc + x[n]");
  Case narrow = c, wide = c;
  narrow.problem.d = e4m3;
  wide.problem.d = e5m2;
  precompile({c, narrow, wide});
  CHECK(result_of(c) == std::vector<double>{INFINITY, -INFINITY, 1e30F, -500, 0, 17, 19});
  CHECK(result_of(narrow) == std::vector<double>{448, -448, 448, -448, 0, 16, 20});
  CHECK(result_of(wide) == std::vector<double>{57344, -57344, 57344, -512, 0, 16, 20});
}

TEST_CASE("epilogue: computed scales pass over NaN and survive zeros and keep an infinity") {
  std::vector<double> x(5 * 128 + 3);
  x[128] = NAN, x[129] = -3.5, x[130] = 1;
  x[256] = INFINITY, x[257] = -FLT_MAX, x[258] = 1;
  std::fill_n(x.begin() + 384, 128, NAN);
  x[512] = 0x1p-124;
  x[642] = 896;
  Case c = applied_to(x, "acc + x[n]");
  c.problem = with_scaled_d(c.problem);
  const Workload workload = checked(c).workload;
  CHECK(decode_all(f32, workload.read(Role::scale_d)) ==
        std::vector<double>{FLT_MIN, 0x1p-7, INFINITY, FLT_MIN, FLT_MIN, 2});
  const std::vector<double> d = decode_all(e4m3, workload.read(Role::d));
  CHECK(std::vector{d[0], d[129], d[130], d[257], d[258], d[512], d[642]} ==
        std::vector<double>{0, -448, 128, 0, 0, 4, 448});
  CHECK((std::isnan(d[128]) && std::isnan(d[256])));
}

TEST_CASE("epilogue: operands of every extent under each kind of schedule", "[sanitize]") {
  const Problem even = with_operands({.m = 256, .n = 512, .k = 128});
  Problem ragged = with_operands({.m = 203, .n = 333, .k = 72, .a = f16, .d = f32});
  ragged.operands[1].layout.stride = 3;
  ragged.operands[2].layout.stride = 2;
  ragged.operands[3].layout.stride = 341;
  const Options few_workers{.max_sms = on_gpu() ? 2 : 0, .max_threads = on_gpu() ? 0 : 2};
  const Problem padded = with_operands({.m = 131, .n = 264, .k = 128});
  expect_right({{even, on_hopper_with({.swap = false})},
                {even, on_hopper_with({.swap = true})},
                {even, on_hopper_with({.tma = false}), {.in_place = true}},
                {padded, {}, {.misalign = {{named_role(2), 1}, {named_role(3), 1}}}},
                {ragged, on_hopper_with({.swap = false})},
                {ragged, on_hopper_with({.swap = true})},
                {with_operands({.m = 700, .n = 768, .k = 192}), few_workers, {.in_place = true}},
                {with_operands({.m = 70, .n = 90, .k = 40, .a = f32})},
                {with_operands({.m = 20, .n = 24, .k = 0})},
                {with_operands(fp8(Scaling::block, 5, 392, 1024)), split_k(4)},
                {with_operands({.m = 16, .n = 250, .k = 1024}), split_k(8), {.in_place = true}}});
}

TEST_CASE("epilogue: eight operands go with alpha and beta and a bias") {
  Problem p{.m = 130, .n = 136, .k = 64, .alpha = 0.125, .beta = -2, .bias = f16};
  p.epilogue = "tanh(alpha * acc + bias[n]) + beta * c[m,n]";
  for (const std::string name : {"p", "q", "r", "s", "t", "u", "v", "w"}) {
    p.epilogue += " + " + name + (name < "t" ? "[m,n]" : name < "v" ? "[n]" : "[m]");
    p.operands.push_back({name, p.operands.size() % 2 == 0 ? f32 : bf16});
  }
  expect_right({{p}});
}

TEST_CASE("epilogue: gated pairs in halves and interleaved", "[sanitize]") {
  std::vector<Case> cases;
  for (const Gating gating : {Gating::halves, Gating::interleaved}) {
    Problem transposed = gated({.m = 100, .n = 2 * 136, .k = 128}, gating);
    transposed.b_layout.transposed = true;
    Problem biased = gated({.m = 77, .n = 2 * 99, .k = 80, .a = f16, .bias = f32}, gating);
    biased.epilogue += " + bias[n] * r[m,n]";
    biased.operands = {{"r", f16}};
    const Problem rows = gated(fp8(Scaling::row, 260, 2 * 384, 256), gating);
    cases.insert(cases.end(), {{rows, on_hopper_with({.swap = false})},
                               {rows, on_hopper_with({.swap = true})},
                               {gated(fp8(Scaling::row, 16, 2 * 200, 1024), gating), split_k(4)},
                               {gated(fp8(Scaling::block, 130, 2 * 256, 384), gating)},
                               {gated(fp8(Scaling::block, 7, 2 * 384, 384), gating)},
                               {transposed},
                               {biased, on_hopper_with({.tma = false})}});
  }
  cases.push_back({gated(fp8(Scaling::block, 7, 2 * 200, 384), Gating::interleaved)});
  cases.push_back({gated(fp8(Scaling::block_1x128, 40, 2 * 72, 256), Gating::halves)});
  cases.push_back({gated({.m = 33, .n = 2, .k = 40, .a = f32}, Gating::halves)});
  expect_right(cases);
}

TEST_CASE("epilogue: FP8 output with no scale and a given one and computed ones", "[sanitize]") {
  const Problem plain{.m = 150, .n = 272, .k = 128, .d = e4m3};
  Problem given = fp8(Scaling::tensor, 9, 131, 512);
  given.d = e5m2;
  given.d_scaling = Granularity::tensor;
  Problem by_columns = with_scaled_d(fp8(Scaling::block, 203, 384, 256));
  by_columns.scale_d_layout = {.transposed = true, .stride = 208};
  // The columns past D's edge, whose products are 0, would hold the largest results.
  Problem edge = with_scaled_d({.m = 70, .n = 130, .k = 64});
  edge.epilogue = "1 / (1 + acc * acc)";
  expect_right({{plain},
                {given, split_k(2)},
                {with_scaled_d(plain), on_hopper_with({.swap = false})},
                {with_scaled_d(plain), on_hopper_with({.tma = false})},
                {by_columns},
                {edge},
                {with_scaled_d(with_operands({.m = 3, .n = 1000, .k = 2048}))},
                {with_scaled_d(gated(fp8(Scaling::block, 16, 2 * 384, 1024), Gating::halves))},
                {with_scaled_d(gated(fp8(Scaling::row, 300, 2 * 200, 256), Gating::interleaved))}});
}

TEST_CASE("epilogue: every form of many products", "[sanitize]") {
  const Problem operands = with_operands({.m = 90, .n = 136, .k = 64});
  const Problem mlp = with_scaled_d(gated(fp8(Scaling::block, 200, 2 * 256, 256), Gating::halves));
  Problem shared = in_form(operands, Form::strided, 3);
  shared.inner_batch = 2;
  shared.operands[2].layout.batch_stride = 0;
  shared.operands[3].layout.inner_stride = 0;
  const auto routed = [](const Problem& layer) {
    Problem p = in_form(layer, Form::experts, 5);
    p.gather = p.scatter = true;
    return p;
  };
  const harness::Setup ends{.tables = {.ends = {7, 7, 60, 61, 88}}};
  const harness::Setup counts{.tables = {.counts = {90, 0, 17}}};
  const harness::Setup groups{
      .groups = {{.m = 90, .n = 136, .k = 64}, {.n = 8, .k = 16}, {.m = 5, .n = 34, .k = 48}}};
  const harness::Setup gated_groups{
      .groups = {{.m = 90, .n = 512, .k = 64}, {.k = 16}, {.m = 5, .n = 256, .k = 48}}};
  harness::Setup spread = ends;
  spread.gather_rows = 31;
  spread.scatter_rows = 250;
  expect_right({{shared},
                {in_form(operands, Form::pointers, 3), {}, {.in_place = true}},
                {in_form(operands, Form::experts, 5), {}, ends},
                {routed(operands), {}, spread},
                {in_form(operands, Form::masked, 3), {}, counts},
                {in_form(operands, Form::groups, 3), {}, groups},
                {in_form(mlp, Form::experts, 5), {}, ends},
                {routed(mlp), {}, spread},
                {in_form(mlp, Form::masked, 3), {}, counts},
                {in_form(mlp, Form::groups, 3), {}, gated_groups}});
}

}  // namespace
}  // namespace gemmsmith::test
