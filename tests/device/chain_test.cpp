// A norm or a quantiser, and then its product. Every test's name starts with "chain".
#include <algorithm>
#include <array>

#include "device/problems.h"
#include "device/runner.h"
#include "harness/random.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using R = harness::ChainRole;

constexpr Options kEarly{.static_weights = true};

ChainProblem after_norm(const Problem& product,
                        NormProblem norm = {.weight = bf16, .residual = true}) {
  norm.m = product.m;
  norm.k = product.k;
  norm.y = product.a;
  norm.granularity = granularity_a(product.scaling);
  return {.norm = norm, .product = product};
}

ChainProblem after_quantizer(const Problem& product, QuantizerProblem quantizer = {}) {
  quantizer.m = product.m;
  quantizer.k = product.k;
  quantizer.q = product.a;
  quantizer.granularity = granularity_a(product.scaling);
  return {.quantizer = quantizer, .product = product};
}

Problem fast(Problem product) {
  product.fast_accum = true;
  return product;
}

void expect_one_kernel_on_hopper(const ChainCase& c) {
  const std::vector<Kernel> plan = context().plan_operation({"", c.problem, c.options});
  CHECK(std::ranges::count(plan, "one row", &Kernel::name) == (on_hopper() ? 1 : 0));
}

// On Hopper, each of them must take the one kernel.
void expect_right_as_one(const std::vector<ChainCase>& cases) {
  for (const ChainCase& c : cases) {
    INFO(describe(c));
    expect_one_kernel_on_hopper(c);
  }
  expect_right(cases);
}

ChainCase random_chain(harness::Random& random) {
  Problem p{.n = 16 * random.between(1, on_gpu() ? 400 : 20), .k = 16 * random.between(1, 300)};
  const std::int64_t m = random.pick({1, 1, 1, 2, 19});
  p.m = m;
  p.a = random.pick({bf16, f16, multiplied(e4m3), multiplied(e4m3), int8});
  const bool scaled = size_of(p.a) == 1;
  if (scaled) {
    p.scaling = random.pick({Scaling::row, Scaling::row_tensor, Scaling::tensor, Scaling::block});
  }
  p.fast_accum = is_fp8(p.a) && p.scaling != Scaling::block && random.chance(0.5);
  if (random.chance(0.3)) {
    p = random.chance(0.5) && p.scaling != Scaling::block ? gated(p, Gating::halves)
                                                          : with_operands(p);
  }

  const Type x = random.pick({bf16, bf16, f16, f32});
  const bool given_scale = p.scaling == Scaling::tensor && random.chance(0.5);
  const bool power_of_two = scaled && !given_scale && random.chance(0.2);
  NormProblem norm{.x = x,
                   .centered = random.chance(0.3),
                   .residual = random.chance(0.5),
                   .given_scale = given_scale,
                   .power_of_two = power_of_two};
  norm.second_residual = norm.residual && random.chance(0.5);
  if (random.chance(0.8)) norm.weight = x;
  if (norm.weight && random.chance(0.3)) norm.weight_offset = 1;
  if (random.chance(0.3)) norm.bias = x;
  const QuantizerProblem quantizer{
      .x = x, .given_scale = given_scale, .power_of_two = power_of_two};
  ChainCase c{scaled && random.chance(0.4) ? after_quantizer(p, quantizer) : after_norm(p, norm),
              {.static_weights = random.chance(0.7), .dependent_launch = random.chance(0.8)},
              {.seed = random.next()}};
  if (random.chance(0.2)) c.setup.misalign[random.pick<Slot>({R::x, R::sum, Role::a, Role::b})] = 1;
  return c;
}

TEST_CASE("chain: random problems are right", "[sanitize]") {
  std::vector<ChainCase> cases;
  for (std::int64_t i = 0; i < settings().norms / 2; ++i) {
    harness::Random random{static_cast<std::uint64_t>(settings().seed),
                           static_cast<std::uint64_t>(settings().first + i)};
    cases.push_back(random_chain(random));
  }
  expect_right(cases, settings().first);
}

TEST_CASE("chain: one token through the layers of a served model", "[gpu]") {
  const auto layer = [](std::int64_t n, std::int64_t k) {
    return fast(fp8(Scaling::row, 1, n, k));
  };
  expect_right_as_one(
      {{after_norm(layer(6144, 4096)), kEarly},
       {after_norm(gated(layer(14336, 4096), Gating::halves)), kEarly},
       {after_quantizer(layer(4096, 14336)), kEarly},
       {after_norm({.m = 1, .n = 6144, .k = 4096}), kEarly},
       {after_norm(gated({.m = 1, .n = 28672, .k = 2048}, Gating::halves)), kEarly}});
}

TEST_CASE("chain: one row whose end lies inside a step or a share of K", "[gpu]") {
  if (!on_hopper()) skip("Only sm_90a takes these schedules.");
  std::vector<ChainCase> cases;
  for (const int split : {1, 3}) {
    for (const int stages : {2, 8}) {
      const Options options{.schedule = {.tile = Tile{8, 32, 256},
                                         .stages = stages,
                                         .split_k = split,
                                         .persistent = true,
                                         .swap = true},
                            .static_weights = true,
                            .max_sms = 6};
      const Problem product = with_operands(fp8(Scaling::row, 1, 1000, 1296));
      cases.push_back(
          {stages == 2 ? after_norm(product) : after_quantizer(fast(product)), options});
    }
  }
  expect_right_as_one(cases);
}

TEST_CASE("chain: one handle takes no rows and one and several") {
  const ChainProblem problem = after_norm(fp8(Scaling::row, up_to(8), 256, 512));
  expect_right<ChainProblem>(
      {{problem, kEarly, {.m = 0}}, {problem, kEarly, {.m = 1}}, {problem, kEarly, {.m = 8}}});
}

TEST_CASE("chain: the check sees a wrong element of A and of D") {
  const ChainCase c{after_norm({.m = 1, .n = 64, .k = 64})};
  precompile_each({c});
  const Chain chain = context().compile_chain(c.problem);
  for (const Slot slot : {Role::a, Role::d}) {
    Workload workload = make_workload(c);
    expect_right(chain, workload);
    device().upload(workload.address(slot), harness::encode_all(bf16, std::array{512.0}));
    const harness::Report report = workload.check();
    CHECK((report.wrong == 1 && (report.subject == "a") == (slot == Role::a)));
  }
}

TEST_CASE("chain: a dependent launch waits for all that is not static", "[gpu]") {
  const Problem product = with_operands(fast(fp8(Scaling::tensor_row, 1, 2048, 2048)));
  const ChainProblem problem =
      after_norm(product, {.weight = bf16, .residual = true, .given_scale = true});
  const std::vector<ChainCase> cases{{problem}, {problem, kEarly}};
  precompile(cases);
  for (const ChainCase& c : cases) {
    expect_one_kernel_on_hopper(c);
    const Chain chain = context().compile_chain(c.problem, c.options);
    Workload workload = make_workload(c);
    for (const Slot slot : workload.slots()) {
      const bool is_static =
          c.options.static_weights && (slot == Role::b || slot == R::norm_weight);
      if (is_static || workload.info(slot).use != TensorInfo::Use::read) continue;
      const std::string what = describe(c) + ": " + std::string(workload.info(slot).name);
      INFO(what << " is written late");
      workload.reset();
      run_after_late_write(what, workload.memory(slot), work_of(chain, workload));
      expect_right(workload);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
