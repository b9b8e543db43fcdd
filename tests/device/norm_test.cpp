// Norms, alone and between products. Every test's name starts with "norm".
#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "device/problems.h"
#include "device/runner.h"
#include "harness/random.h"
#include "support/catch.h"
#include "util/math.h"

namespace gemmsmith::test {
namespace {

using R = harness::NormRole;
using enum Granularity;

constexpr std::array kGranularities{none, tensor, row, block_1x128};

NormCase with_x(const NormProblem& problem, std::span<const double> x) {
  return {problem, {}, {.values = {{R::x, harness::encode_all(problem.x, x)}}}};
}

struct Launched {
  explicit Launched(const NormCase& c)
      : norm(context().compile_norm(c.problem, c.options)), workload(make_workload(c)) {
    expect_right(norm, workload);
  }

  [[nodiscard]] std::vector<double> values(Slot slot) const {
    return harness::decode_all(workload.info(slot).type, workload.read(slot));
  }

  Norm norm;
  Workload workload;
};

void draw_formula(harness::Random& random, NormProblem& p) {
  p.x = random.pick({bf16, bf16, f16, f32});
  const auto any_float = [&] { return random.pick({p.x, p.x, bf16, f16, f32}); };
  p.centered = random.chance(0.4);
  p.eps = random.pick({1e-6F, 1e-5F, 0.25F});
  if (random.chance(0.8)) p.weight = any_float();
  if (p.weight) p.weight_offset = random.pick({0.F, 0.F, 1.F, -0.5F});
  if (random.chance(0.35)) p.bias = any_float();
  p.residual = random.chance(0.5);
  p.second_residual = p.residual && random.chance(0.4);
  p.granularity = random.pick({none, none, tensor, row, block_1x128});
  p.y = p.granularity == none ? any_float() : random.pick({e4m3, e4m3, e5m2, int8, e4m3fnuz});
  p.given_scale = p.granularity == tensor && random.chance(0.4);
  p.power_of_two = p.granularity != none && !p.given_scale && random.chance(0.3);
}

// The sum and y each take one of the inputs, or neither.
void draw_in_place(harness::Random& random, NormProblem& p, harness::Setup& setup) {
  std::vector<std::pair<Slot, Layout>> inputs{{R::x, p.x_layout}};
  if (p.residual)
    inputs.insert(inputs.begin() + random.between(0, 1), {R::residual, p.residual_layout});
  if (p.second_residual) inputs.emplace_back(R::second_residual, p.residual_layout);
  const auto overwrite = [&](Slot result, Layout& layout) {
    if (!random.chance(0.5)) return;
    std::tie(setup.overwrites[result], layout) = inputs.back();
    inputs.pop_back();
  };
  if (p.residual) overwrite(R::sum, p.sum_layout);
  if (p.y == p.x) overwrite(R::y, p.y_layout);
}

NormCase random_norm(harness::Random& random) {
  NormCase c;
  auto& [p, options, setup] = c;
  const bool aligned = random.chance(0.7);
  setup.seed = random.next();
  setup.m = random.between(1, random.pick({5, 5, 40, 300}));
  p.m = random.chance(0.3) ? up_to(*setup.m + random.between(0, 5000)) : Range(*setup.m);
  const int longest =
      *setup.m <= 5 ? random.pick({9000, 40000}) : random.pick({9, 140, 1500, 1500});
  p.k = round_up(random.between(1, longest), aligned ? random.pick({8, 128}) : 1);
  draw_formula(random, p);
  const auto pad = [&](Layout& layout, std::int64_t length) {
    if (random.chance(0.4)) layout.stride = length + (aligned ? 16 : random.between(1, 9));
  };
  pad(p.x_layout, p.k);
  pad(p.y_layout, p.k);
  if (p.residual) {
    pad(p.residual_layout, p.k);
    pad(p.sum_layout, p.k);
  }
  if (p.granularity != none) {
    p.scale_layout.transposed = random.chance(0.4);
    pad(p.scale_layout, p.scale_layout.transposed ? p.m.max : ceil_div(p.k, 128));
  }
  for (Slot slot = R::x; slot <= R::scale; ++slot) {
    setup.misalign[slot] = random.chance(aligned ? 0.04 : 0.3) ? random.pick({1, 2, 3, 4, 8}) : 0;
  }
  draw_in_place(random, p, setup);
  options.static_weights = random.chance(0.5);
  options.dependent_launch = random.chance(0.8);
  (on_gpu() ? options.max_sms : options.max_threads) = random.pick({0, 0, 1, 3});
  return c;
}

TEST_CASE("norm: random problems are right", "[sanitize]") {
  std::vector<NormCase> cases;
  for (std::int64_t i = 0; i < settings().norms; ++i) {
    harness::Random random{static_cast<std::uint64_t>(settings().seed),
                           static_cast<std::uint64_t>(settings().first + i)};
    cases.push_back(random_norm(random));
  }
  expect_right(cases, settings().first);
}

TEST_CASE("norm: the widths of served models, with the residual written back") {
  std::vector<NormCase> cases;
  for (std::size_t i = 0; const std::int64_t k : {128, 2048, 2560, 4096, 5120, 7168, 8192, 16384}) {
    const Granularity granularity = kGranularities.at(i++ % kGranularities.size());
    cases.push_back(
        {{.m = 17, .k = k, .weight = bf16, .residual = true, .granularity = granularity},
         {.static_weights = true},
         {.overwrites = {{R::sum, R::residual}}}});
  }
  expect_right(cases);
}

TEST_CASE("norm: a row too long for the registers is right in place") {
  std::vector<NormCase> cases;
  for (const Granularity granularity : kGranularities) {
    NormCase& c = cases.emplace_back();
    c.problem = {.m = 3,
                 .k = 40000,
                 .centered = true,
                 .weight = bf16,
                 .bias = f32,
                 .residual = true,
                 .granularity = granularity};
    c.setup.overwrites = {{R::sum, R::x}};
    if (granularity == none) c.setup.overwrites[R::y] = R::residual;
    // One block then takes all the rows.
    if (on_gpu()) c.options.max_sms = 1;
  }
  expect_right(cases);
}

TEST_CASE("norm: a row worked by hand") {
  // h is 1, 1, 7, 7, 4, with a mean of 4 and a variance of 7.2.
  NormCase c = with_x({.m = 1,
                       .k = 5,
                       .x = f32,
                       .centered = true,
                       .eps = 1.8F,
                       .weight = f32,
                       .bias = f32,
                       .weight_offset = 1,
                       .residual = true},
                      std::array{0.0, 3.0, 7.0, 2.0, 4.0});
  c.setup.values[R::residual] = harness::encode_all(f32, std::array{1.0, -2.0, 0.0, 5.0, 0.0});
  c.setup.values[R::weight] = harness::encode_all(f32, std::array{0.0, 1.0, 2.0, -3.0, 9.0});
  c.setup.values[R::bias] = harness::encode_all(f32, std::array{0.0, 0.0, 0.5, 0.0, 6.0});
  precompile_each({c});
  const Launched x(c);
  CHECK(x.values(R::sum) == std::vector<double>{1, 1, 7, 7, 4});
  const std::vector<double> y = x.values(R::y), want{-1, -2, 3.5, -2, 6};
  for (std::size_t j = 0; j < want.size(); ++j) CHECK(std::abs(y[j] - want[j]) < 1e-5);

  // The checker sees an error in the fifth digit, and one stray element.
  device().upload(x.workload.address(R::y) + 16, harness::encode_all(f32, std::array{6.0006, 0.0}));
  const harness::Report report = x.workload.check();
  CHECK((report.wrong == 1 && report.first_stray == 5));
}

TEST_CASE("norm: a large mean does not spoil the variance") {
  std::vector<double> x(2 * 250);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = 10000 + std::sin(static_cast<double>(i));
  expect_right<NormProblem>({with_x({.m = 2, .k = 250, .x = f32, .centered = true}, x)});
}

TEST_CASE("norm: zeros and NaN and infinity keep to their rows") {
  constexpr std::int64_t kLength = 264;
  // The rows are ordinary, zeros, ordinary with a NaN, and ordinary with an infinity.
  std::vector<double> x(4 * kLength);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = i / kLength == 1 ? 0 : std::sin(static_cast<double>(i));
  x[2 * kLength + 5] = NAN;
  x[3 * kLength + 200] = -INFINITY;
  std::vector<NormCase> cases;
  for (const Granularity granularity : {tensor, row, block_1x128}) {
    for (const Type y : {e4m3, int8}) {
      const bool centered = (granularity == row) == (y == int8);
      cases.push_back(with_x({.m = 4,
                              .k = kLength,
                              .y = y,
                              .centered = centered,
                              .weight = bf16,
                              .granularity = granularity,
                              .power_of_two = y == int8},
                             x));
    }
  }
  cases.push_back(with_x({.m = 4, .k = kLength, .y = int8, .granularity = row}, x));
  cases.push_back(with_x({.m = 4, .k = kLength}, x));
  expect_right(cases);
}

TEST_CASE("norm: rows past the last do not reach a tensor's scale") {
  // Several short rows share a block, and one that is not there would give 0 / 0.
  expect_right<NormProblem>({{{.m = 3, .k = 8, .y = int8, .eps = 0, .granularity = tensor}}});
}

TEST_CASE("norm: its 8-bit result has the bits that a quantiser gives for its FP32 result") {
  const NormCase wide{{.m = 9, .k = 1000, .y = f32, .weight = bf16}};
  NormCase fused = wide;
  fused.problem.y = e4m3;
  fused.problem.granularity = row;
  QuantizerCase apart{{.m = 9, .k = 1000, .x = f32}};
  precompile_each({wide, fused, apart});
  apart.setup.values[harness::QuantizerRole::x] = Launched(wide).workload.read(R::y);
  Workload quantized = make_workload(apart);
  expect_right(context().compile_quantizer(apart.problem), quantized);
  const Launched x(fused);
  CHECK((x.workload.read(R::y) == quantized.read(harness::QuantizerRole::q)));
  CHECK((x.workload.read(R::scale) == quantized.read(harness::QuantizerRole::scale)));
}

TEST_CASE("norm: with no elements nothing is written") {
  expect_right<NormProblem>({{{.m = up_to(8), .k = 128, .granularity = tensor}, {}, {.m = 0}},
                             {{.m = 4, .k = 0, .residual = true, .granularity = row}}});
}

TEST_CASE("norm: a dependent launch waits for all that is not static", "[gpu]") {
  std::vector<NormCase> cases;
  for (const bool static_weights : {false, true}) {
    NormProblem p{
        .m = 40, .k = 4096, .weight = bf16, .bias = bf16, .residual = true, .granularity = tensor};
    for (const bool given_scale : {false, true}) {
      p.given_scale = given_scale;
      cases.push_back({p, {.static_weights = static_weights}});
    }
  }
  precompile(cases);
  for (const NormCase& c : cases) {
    auto [norm, workload] = Launched(c);
    for (const Slot slot : workload.slots()) {
      const bool is_static = c.options.static_weights && (slot == R::weight || slot == R::bias);
      if (is_static || workload.info(slot).use != TensorInfo::Use::read) continue;
      const std::string what = describe(c) + ": " + std::string(workload.info(slot).name);
      INFO(what << " is written late");
      workload.reset();
      workload.reset_workspaces();
      run_after_late_write(what, workload.memory(slot), work_of(norm, workload));
      expect_right(workload);
    }
  }
}

TEST_CASE("norm: in a chain of products each step reads what the one before it wrote") {
  const std::int64_t side = on_gpu() ? 4096 : 256;
  const Options early{.static_weights = true};
  const NormProblem between{
      .m = up_to(300), .k = side, .weight = bf16, .residual = true, .granularity = row};
  std::vector<Case> layers;
  for (const std::int64_t m : {4, 300}) {
    layers.push_back({fp8(Scaling::row, m, side, side), early});
  }
  precompile_each({NormCase{between, early}, layers[0], layers[1]});
  for (const Case& layer : layers) {
    const NormCase c{
        between, early, {.m = layer.problem.m.max, .overwrites = {{R::sum, R::residual}}}};
    auto [norm, rows] = Launched(c);
    auto [gemm, product] = checked(layer);
    const Bytes x = rows.read(R::x);
    const NormArgs norm_args{.m = c.setup.m,
                             .x = rows.address(R::x),
                             .residual = rows.address(R::residual),
                             .weight = rows.address(R::weight),
                             .y = rows.address(R::y),
                             .sum = rows.address(R::sum),
                             .scale = rows.address(R::scale)};
    Args args = product.args(gemm);
    args.a = norm_args.y;
    args.scale_a = norm_args.scale;
    args.d = rows.address(R::x);

    const auto chain = [&](bool wait) -> harness::Work {
      return [&, wait](Stream stream) {
        for (int i = 0; i < 8; ++i) {
          norm.launch(norm_args, stream);
          if (wait) device().synchronize();
          gemm.launch(args, stream);
          if (wait) device().synchronize();
        }
      };
    };
    const auto stream_after = [&](const harness::Work& work) {
      rows.write(R::x, x);
      rows.reset();
      run_watched("a chain of " + describe(c), work);
      return rows.read(R::sum);
    };
    const Bytes one_by_one = stream_after(chain(true));
    CHECK(std::ranges::all_of(harness::decode_all(bf16, one_by_one),
                              [](double h) { return std::isfinite(h); }));
    CHECK((stream_after(chain(false)) == one_by_one));
    CHECK((stream_after(device().capture(chain(false))) == one_by_one));
  }
}

}  // namespace
}  // namespace gemmsmith::test
