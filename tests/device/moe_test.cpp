// Layers of experts.
#include <cmath>

#include "device/problems.h"
#include "device/random_case.h"
#include "device/runner.h"
#include "device/settings.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::decode_all;
using harness::encode_all;
using harness::Random;
using R = harness::MoeRole;
using Values = std::vector<double>;

const MoeProblem kSmall{.m = 3, .picks = 4, .experts = 6, .hidden = 64, .width = 32};
constexpr const char* kClamped =
    "min(gate, 7) * sigmoid(1.702 * min(gate, 7)) * (clamp(up, -7, 7) + 1)";

void draw_types(MoeProblem& p, Random& random) {
  p.x = random.pick({bf16, bf16, f16, f32});
  if (random.chance(0.3) && p.x != f32) {
    p.up_packing = random_packing(random);
    p.down_packing = random.chance(0.5) ? p.up_packing : random_packing(random);
    p.scaling = random.pick({Scaling::none, Scaling::none, Scaling::row});
  } else if (random.chance(0.15) && p.x != f32 && takes_mixed_types()) {
    p.b = e4m3;
    p.scaling = Scaling::weight_row;
  } else if (random.chance(0.6)) {
    p.b = multiplied(random.pick({e4m3, e4m3, int8}));
    p.scaling = random.pick({Scaling::tensor, Scaling::row, Scaling::block, Scaling::row_tensor,
                             Scaling::tensor_row, Scaling::block_1x128});
    p.power_of_two = granularity_a(p.scaling) != Granularity::tensor && random.chance(0.3);
  } else {
    p.up_layout.transposed = p.down_layout.transposed = random.chance(0.3);
  }
}

Routing random_routing(const MoeProblem& p, Random& random) {
  const std::int64_t experts = p.all_experts > 0 ? p.all_experts : p.experts;
  const bool in_groups = experts % 4 == 0 && experts >= std::max<std::int64_t>(2 * p.picks, 8);
  return {.scoring = random.pick({Scoring::softmax, Scoring::sigmoid}),
          .logits = random.pick({f32, bf16, f16}),
          .bias = random.chance(0.5),
          .groups = in_groups ? 4 : 1,
          .kept_groups = in_groups ? 2 : 1,
          .renormalize = random.chance(0.5),
          .scale = random.pick({1.0F, 2.5F})};
}

MoeCase random_layer(std::uint64_t seed) {
  Random random{static_cast<std::uint64_t>(settings().seed), seed};
  MoeProblem p{.m = random.pick<std::int64_t>({1, 2, 7, 33}),
               .picks = random.between(1, 4),
               .experts = random.pick<std::int64_t>({4, 5, 8, 40}),
               .hidden = random.pick<std::int64_t>({64, 136, 250, 256}),
               .width = random.pick<std::int64_t>({64, 128, 136, 150})};
  draw_types(p, random);
  if (p.scaling == Scaling::block) p.width = 128;
  p.activation = random.pick({"silu(gate) * up", kClamped, "relu(acc) * relu(acc)"});
  if (p.activation == kClamped) p.gating = Gating::interleaved;
  if (random.chance(0.4)) p.bias = random.pick({f32, bf16});
  p.ids = random.pick({int32, int64});
  p.all_experts = random.pick({0, 0, 2, 3}) * p.experts;
  if (random.chance(0.4)) p.routing = random_routing(p, random);
  p.weighs_input = random.chance(0.25);
  p.shared = random.chance(0.3);
  if (random.chance(0.3)) p.max_workspace = random.between(0, 20'000);
  if (random.chance(0.3)) p.x_layout.stride = p.hidden + random.pick({3, 8});
  if (random.chance(0.3)) p.y_layout.stride = p.hidden + random.pick({3, 8});

  MoeCase c{
      p,
      {.static_weights = random.chance(0.5), .max_sms = on_gpu() ? random.pick({0, 0, 3}) : 0},
      {.seed = seed}};
  if (random.chance(0.2)) c.setup.misalign = {{R::x, 1}, {R::y, 1}};
  if (p.shared && random.chance(0.5)) {
    c.setup.overwrites = {{R::y, R::shared}};
  } else if (p.x_layout == p.y_layout && random.chance(0.3)) {
    c.setup.overwrites = {{R::y, R::x}};
  }
  return c;
}

// Launches it, checks it, and returns one of its results.
Values result_of(const MoeCase& c, Slot slot = R::y) {
  precompile_each({c});
  Workload workload = make_workload(c);
  expect_right(context().compile_moe(c.problem, c.options), workload);
  return decode_all(workload.info(slot).type, workload.read(slot));
}

TEST_CASE("moe: random layers are right", "[sanitize]") {
  std::vector<MoeCase> cases;
  cases.reserve(settings().layers);
  for (std::int64_t i = 0; i < settings().layers; ++i)
    cases.push_back(random_layer(settings().first + i));
  expect_right(cases, settings().first);
}

TEST_CASE("moe: each pick counts, unless it names no local expert") {
  MoeCase c{kSmall};
  c.problem.ids = GENERATE(int32, int64);
  c.problem.all_experts = GENERATE(0, 12);
  // The low half of the largest is a valid id.
  const double far = c.problem.ids == int64 ? 0x1p32 + 2 : 999;
  c.setup.values = {
      {R::ids, encode_all(c.problem.ids, Values{0, 0, 0, 0, -1, 2, far, 5, -1, 12, far, -7})},
      {R::weights, encode_all(f32, Values{1, 2, 3, 4, NAN, 1, NAN, 1, NAN, NAN, NAN, NAN})}};
  if (c.problem.all_experts > 0) {
    c.setup.values[R::expert_map] =
        encode_all(int32, Values{3, -1, 0, -1, -1, 6, 1, 2, 4, 5, -1, -1});
  }
  const Values y = result_of(c);
  CHECK(std::ranges::all_of(y, [](double x) { return std::isfinite(x); }));
  CHECK(std::count(y.begin(), y.end(), 0) == kSmall.hidden);
}

TEST_CASE("moe: one handle takes no tokens and one and pieces") {
  MoeProblem p = kSmall;
  p.m = up_to(50);
  p.max_workspace = 8000;
  expect_right<MoeProblem>({{p, {}, {.m = 0}}, {p, {}, {.m = 1}}, {p, {}, {.m = 50}}});
  const Moe layer = context().compile_moe(p);
  CHECK(layer.workspace_bytes() <= 8000);
  CHECK(layer.workspace_bytes({.m = 1}) < layer.workspace_bytes() / 4);
}

std::vector<MoeProblem> each_kind_of_layer(MoeProblem p) {
  std::vector<MoeProblem> all{p};
  const auto add = [&](std::optional<Type> b, Scaling scaling,
                       std::optional<Packing> packing = {}) {
    p.b = b;
    p.scaling = scaling;
    p.up_packing = p.down_packing = packing;
    all.push_back(p);
  };
  for (const Scaling scaling : {Scaling::tensor, Scaling::row, Scaling::block}) add(e4m3, scaling);
  add(int8, Scaling::block_1x128);
  add(e4m3, Scaling::weight_row);
  add({}, Scaling::none, kMxfp4);
  add({}, Scaling::none, kNvfp4);
  add({}, Scaling::none, Packing{Code::int4, 32, ScaleType::bf16, true});
  add({}, Scaling::row, kMxfp4);
  add({}, Scaling::block_1x128, Packing{});
  return all;
}

void expect_no_sort(const MoeCase& c) {
  INFO(describe(c));
  const std::vector<Kernel> plan = context().plan_operation({"", c.problem, c.options});
  CHECK(std::ranges::count(plan, "up for few tokens", &Kernel::name) == 1);
}

TEST_CASE("moe: a few tokens need no sort", "[gpu][sanitize]") {
  if (!on_hopper()) skip("the target is not sm_90a");
  // The longest row takes its makers several turns, and ends within a step.
  const MoeProblem shapes[] = {{.m = 1, .picks = 8, .experts = 9, .hidden = 8320, .width = 128},
                               {.m = 2,
                                .picks = 3,
                                .experts = 5,
                                .hidden = 640,
                                .width = 1408,
                                .bias = bf16,
                                .ids = int64,
                                .weighs_input = true,
                                .x_layout = {.stride = 648}}};
  std::vector<MoeCase> cases;
  for (const MoeProblem& shape : shapes) {
    for (const MoeProblem& p : each_kind_of_layer(shape)) {
      MoeCase& c = cases.emplace_back(p);
      if (p.ids == int64)
        c.setup.values = {{R::ids, encode_all(int64, Values{4, 4, -1, 0, 0x1p32, 5})}};
      expect_no_sort(c);
    }
  }
  expect_right(cases);
}

TEST_CASE("moe: the second product follows the first from expert to expert", "[gpu][sanitize]") {
  if (!on_hopper()) skip("the target is not sm_90a");
  // A block has several tiles of each, and some experts have two rows of them.
  const Packing packing = GENERATE(false, true) ? kMxfp4 : Packing{Code::int4, 32};
  const MoeProblem p{.m = 30,
                     .picks = 8,
                     .experts = 70,
                     .hidden = 2048,
                     .width = 256,
                     .up_packing = packing,
                     .down_packing = packing,
                     .bias = bf16};
  const Schedule of_up = context().plan_operation({"", p}).front().schedule;
  // Such a kernel reports its progress.
  CHECK((of_up.tile->m <= 16 && of_up.split_k == 1));
  expect_right<MoeProblem>({{p}});
}

TEST_CASE("moe: several blocks sort the pairs of many experts") {
  expect_right<MoeProblem>({{{.m = 300, .picks = 8, .experts = 70, .hidden = 16, .width = 16}}});
}

TEST_CASE("moe: with batch_invariant a token has the same bits in any batch") {
  MoeCase c{{.m = up_to(40), .picks = 4, .experts = 4, .hidden = 640, .width = 128},
            {.batch_invariant = true},
            {.m = 1}};
  const Values alone = result_of(c);
  c.setup.m = 40;
  CHECK(std::equal(alone.begin(), alone.end(), result_of(c).begin()));
}

TEST_CASE("moe: routing takes the lowest of equal ids and the NaNs last") {
  MoeCase c{kSmall};
  c.problem.m = 2;
  c.problem.routing = {.scoring = Scoring::sigmoid};
  c.setup.values[R::logits] =
      encode_all(f32, Values{1, 3, 1, 3, 1, -HUGE_VAL, NAN, -5, NAN, 90, 91, NAN});
  precompile_each({c});
  Workload workload = make_workload(c);
  run_watched(describe(c), work_of(context().compile_moe(c.problem), workload));
  CHECK(decode_all(int32, workload.read(R::ids)) == Values{1, 3, 0, 2, 4, 3, 1, 0});
}

TEST_CASE("moe: it routes as DeepSeek does") {
  MoeCase c{{.m = 9, .picks = 8, .experts = 4, .hidden = 16, .width = 16, .all_experts = 256}};
  c.problem.routing = {Scoring::sigmoid, f32, true, 8, 4, true, 2.5};
  const Values weights = result_of(c, R::weights);
  CHECK(std::abs(std::reduce(weights.begin(), weights.end()) - 9 * 2.5) < 1e-4);
}

TEST_CASE("moe: the check sees a wrong expert and a wrong weight") {
  MoeCase c{{.m = 1, .picks = 2, .experts = 3, .hidden = 256, .width = 128}};
  if (GENERATE(false, true)) c.problem.b = int8, c.problem.scaling = Scaling::block;
  const auto ids = [](double second) { return encode_all(int32, Values{0, second}); };
  const auto weights = [](double second) { return encode_all(f32, Values{1, second}); };
  c.setup.values = {{R::ids, ids(1)}, {R::weights, weights(1)}};
  precompile_each({c});
  Workload workload = make_workload(c);
  expect_right(context().compile_moe(c.problem), workload);
  workload.write(R::weights, weights(1.1));
  CHECK(workload.check().wrong > 128);
  workload.write(R::weights, weights(1));
  workload.write(R::ids, ids(2));
  CHECK(workload.check().wrong > 128);
}

TEST_CASE("moe: a dependent launch waits for all that is not static", "[gpu]") {
  MoeCase c{{.picks = 2, .experts = 4, .hidden = 512, .width = 256}, {.static_weights = true}};
  c.problem.b = int8;
  c.problem.scaling = Scaling::row;
  c.problem.shared = true;
  c.problem.m = GENERATE(2, 24);
  if (GENERATE(false, true)) c.problem.routing = Routing{.bias = true};
  precompile_each({c});
  const Moe layer = context().compile_moe(c.problem, c.options);
  Workload workload = make_workload(c);
  for (const Slot slot : workload.slots()) {
    if (slot == R::up || slot == R::down || workload.info(slot).use != TensorInfo::Use::read)
      continue;
    const std::string what = describe(c) + ": " + std::string(workload.info(slot).name);
    INFO(what << " is written late");
    workload.reset();
    workload.reset_workspaces();
    run_after_late_write(what, workload.memory(slot), work_of(layer, workload));
    expect_right(workload);
  }
}

}  // namespace
}  // namespace gemmsmith::test
