// Quantisers, alone and ahead of products. Every test's name starts with "quantizer".
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "device/problems.h"
#include "device/runner.h"
#include "harness/random.h"
#include "support/catch.h"
#include "util/math.h"

namespace gemmsmith::test {
namespace {

using harness::QuantizerRole;
using enum Granularity;

constexpr std::array kGranularities{tensor, row, block_1x128, block_128x128};

QuantizerCase with_x(const QuantizerProblem& problem, Bytes x) {
  return {problem, {}, {.values = {{QuantizerRole::x, std::move(x)}}}};
}

struct Loaded {
  explicit Loaded(const QuantizerCase& c)
      : label(describe(c)),
        workload(make_workload(c)),
        quantizer(context().compile_quantizer(c.problem, c.options)),
        args{workload.setup().m, workload.address(QuantizerRole::x),
             workload.address(QuantizerRole::q), workload.address(QuantizerRole::scale),
             workload.workspace(quantizer.workspace_bytes())} {}

  [[nodiscard]] harness::Work work() const {
    return [this](Stream stream) { quantizer.launch(args, stream); };
  }

  std::string label;
  Workload workload;
  Quantizer quantizer;
  QuantizerArgs args;
};

QuantizerCase random_quantizer(harness::Random& random) {
  QuantizerCase c;
  auto& [p, options, setup] = c;
  const bool aligned = random.chance(0.6);
  const auto size = [&](std::int64_t most) {
    return random.between(1, random.pick<std::int64_t>({9, 140, 140, most, most}));
  };
  const auto stride = [&](std::int64_t length) {
    if (random.chance(0.6)) return std::int64_t{0};
    return aligned ? round_up(length, 16) + 16 : length + random.between(1, 9);
  };
  setup.seed = random.next();
  setup.m = size(400);
  p.m = random.chance(0.3) ? up_to(*setup.m + size(5000)) : Range(*setup.m);
  p.k = round_up(size(*setup.m < 20 ? 40000 : 1500), aligned ? random.pick({16, 128}) : 1);
  p.x = random.pick({bf16, bf16, f16, f32});
  p.q = random.pick({e4m3, e4m3, e5m2, int8, e4m3fnuz});
  p.granularity = random.pick({tensor, row, block_1x128, block_128x128});
  p.given_scale = p.granularity == tensor && random.chance(0.4);
  p.x_layout.stride = stride(p.k);
  p.q_layout.stride = stride(p.k);
  p.scale_layout.transposed = random.chance(0.4);
  p.scale_layout.stride = stride(p.scale_layout.transposed ? p.m.max : ceil_div(p.k, 128));
  for (const Slot slot : {QuantizerRole::x, QuantizerRole::q, QuantizerRole::scale}) {
    setup.misalign[slot] = random.chance(aligned ? 0.05 : 0.4) ? random.pick({1, 2, 3, 4, 8}) : 0;
  }
  options.dependent_launch = random.chance(0.8);
  (on_gpu() ? options.max_sms : options.max_threads) = random.pick({0, 0, 1, 3});
  p.power_of_two = !p.given_scale && random.chance(0.3);
  return c;
}

TEST_CASE("quantizer: random problems give exactly the defined bits", "[sanitize]") {
  std::vector<QuantizerCase> cases;
  for (std::int64_t i = 0; i < settings().quantizers; ++i) {
    harness::Random random{static_cast<std::uint64_t>(settings().seed),
                           static_cast<std::uint64_t>(settings().first + i)};
    cases.push_back(random_quantizer(random));
  }
  expect_right(cases, settings().first);
}

TEST_CASE("quantizer: long rows and many rows") {
  std::vector<QuantizerCase> cases;
  for (const Granularity granularity : kGranularities) {
    cases.push_back({{.m = 300, .k = 7168, .granularity = granularity}});
    cases.push_back({{.m = 70000, .k = 16, .granularity = granularity}});
    cases.push_back({{.m = 2, .k = 300000, .granularity = granularity}});
  }
  expect_right(cases);
}

TEST_CASE("quantizer: every bf16 value is rounded and saturated under a given scale") {
  std::vector<std::uint16_t> codes(1 << 16);
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::uint16_t>(i);
  const auto bytes = std::as_bytes(std::span(codes));
  std::vector<QuantizerCase> cases;
  for (const Type q : {e4m3, e5m2, int8, e4m3fnuz}) {
    for (const double scale : {1.0, 0.3}) {
      cases.push_back(
          with_x({.m = 64, .k = 1024, .q = q, .granularity = tensor, .given_scale = true},
                 {bytes.begin(), bytes.end()}));
      cases.back().setup.values[QuantizerRole::scale] = harness::encode_all(f32, std::array{scale});
    }
  }
  expect_right(cases);
}

TEST_CASE("quantizer: zeros and NaN and infinity and tiny values") {
  constexpr std::int64_t kLength = 256;
  const std::vector<std::vector<double>> patterns{
      {0, -0.0},       {NAN}, {NAN, 1, -3}, {1, -INFINITY, 3e38}, {1e-37, -3e-39, 1e-45},
      {FLT_MAX, -1e36}};
  std::vector<QuantizerCase> cases;
  for (const Granularity granularity : kGranularities) {
    for (const auto& [x, q] : {std::pair{f32, e4m3}, std::pair{bf16, int8}, std::pair{f16, e5m2}}) {
      for (const std::vector<double>& pattern : patterns) {
        std::vector<double> values(2 * kLength);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = pattern[i % pattern.size()];
        cases.push_back(with_x({.m = 2, .k = kLength, .x = x, .q = q, .granularity = granularity},
                               harness::encode_all(x, values)));
      }
    }
  }
  expect_right(cases);
}

// x is random but for one element, late in a row, so that it has to win every round of a reduction.
Bytes with_one_fault(const QuantizerProblem& p, std::int64_t faulty_row, double fault) {
  harness::Random random{7};
  std::vector<double> values(p.m.max * p.k);
  for (double& value : values) value = static_cast<double>(random.between(-99, 99)) / 64;
  values[(faulty_row + 1) * p.k - 75] = fault;
  return harness::encode_all(p.x, values);
}

TEST_CASE("quantizer: neither a NaN nor an infinity comes out of the product as a finite row") {
  constexpr std::int64_t kM = 9, kN = 24, kK = 8192, kFaultyRow = 5;
  std::vector<QuantizerCase> firsts;
  std::vector<Case> products;
  for (const Type q : {int8, multiplied(e4m3)}) {
    for (const Scaling scaling : {Scaling::tensor, Scaling::row, Scaling::block}) {
      for (const double fault : {NAN, -INFINITY}) {
        const QuantizerProblem p{.m = kM, .k = kK, .q = q, .granularity = granularity_a(scaling)};
        firsts.push_back(with_x(p, with_one_fault(p, kFaultyRow, fault)));
        products.push_back({{.m = kM, .n = kN, .k = kK, .a = q, .d = f32, .scaling = scaling}});
      }
    }
  }
  precompile(firsts);
  precompile(products);
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    const Loaded loaded(firsts[i]);
    const Gemm gemm = compile(products[i]);
    Workload output = make_workload(products[i]);
    Args args = output.args(gemm);
    args.a = loaded.args.q;
    args.scale_a = loaded.args.scale;
    run_watched(loaded.label, [&](Stream stream) {
      loaded.work()(stream);
      gemm.launch(args, stream);
    });
    expect_right(loaded.workload);

    INFO(loaded.label << (i % 2 == 0 ? ", with a NaN" : ", with an infinity"));
    const std::vector<double> d = harness::decode_all(f32, output.read(Role::d));
    const auto finite = [](double x) { return std::isfinite(x); };
    CHECK(std::ranges::none_of(std::span(d).subspan(kFaultyRow * kN, kN), finite));
    // Rows that share no scale with it are spared.
    if (firsts[i].problem.granularity == tensor) continue;
    CHECK(std::ranges::count_if(d, finite) == (kM - 1) * kN);
  }
}

TEST_CASE("quantizer: one NaN or infinity reaches its scale from among many elements") {
  std::vector<QuantizerCase> cases;
  for (const Granularity granularity : kGranularities) {
    for (const auto& [m, k] : {std::pair{300, 1000}, std::pair{2, 70000}}) {
      const QuantizerProblem p{.m = m, .k = k, .q = int8, .granularity = granularity};
      for (const double fault : {-NAN, INFINITY}) {
        cases.push_back(with_x(p, with_one_fault(p, m / 2, fault)));
      }
    }
  }
  expect_right(cases);
}

TEST_CASE("quantizer: a row worked by hand") {
  const QuantizerCase c =
      with_x({.m = 1, .k = 5, .x = f32, .q = int8},
             harness::encode_all(f32, std::array{-254.0, 1.0, 3.0, 100.4, 0.0}));
  precompile_each({c});
  const Loaded loaded(c);
  run_watched(loaded.label, loaded.work());
  CHECK(harness::decode_all(f32, loaded.workload.read(QuantizerRole::scale)) == std::vector{2.0});
  CHECK(harness::decode_all(int8, loaded.workload.read(QuantizerRole::q)) ==
        std::vector<double>{-127, 0, 2, 50, 0});

  // The checker agrees, and sees one step of error and one stray byte.
  expect_right(loaded.workload);
  device().upload(static_cast<std::byte*>(loaded.args.q) + 4, Bytes(2, std::byte{1}));
  const harness::Report report = loaded.workload.check();
  CHECK((report.wrong == 1 && report.first_stray == 5));
}

TEST_CASE("quantizer: with no elements nothing is written") {
  expect_right<QuantizerProblem>({{{.m = up_to(8), .k = 128, .granularity = tensor}, {}, {.m = 0}},
                                  {{.m = 4, .k = 0, .granularity = row}}});
}

TEST_CASE("quantizer: a dependent launch waits for x", "[gpu]") {
  std::vector<QuantizerCase> cases;
  cases.reserve(kGranularities.size());
  for (const Granularity granularity : kGranularities) {
    cases.push_back({{.m = 40, .k = 512, .granularity = granularity}});
  }
  precompile(cases);
  for (const QuantizerCase& c : cases) {
    Loaded loaded(c);
    run_watched(loaded.label, loaded.work());
    loaded.workload.reset();
    run_after_late_write(loaded.label, loaded.workload.memory(QuantizerRole::x), loaded.work());
    expect_right(loaded.workload);
  }
}

// Each step is first run and checked alone. In the chain each then reads the one before's output.
void expect_chain_right(const QuantizerCase& first, Case up, Case down) {
  Loaded loaded(first);
  run_watched(loaded.label, loaded.work());
  up.setup.values = {{Role::a, loaded.workload.read(QuantizerRole::q)},
                     {Role::scale_a, loaded.workload.read(QuantizerRole::scale)}};
  const Gemm up_gemm = compile(up), down_gemm = compile(down);
  Workload hidden = make_workload(up);
  expect_right(up_gemm, hidden);
  down.setup.values = {{Role::a, hidden.read(Role::d)},
                       {Role::scale_a, hidden.read(Role::scale_d)}};
  Workload output = make_workload(down);
  expect_right(down_gemm, output);

  Args up_args = hidden.args(up_gemm), down_args = output.args(down_gemm);
  up_args.a = loaded.args.q;
  up_args.scale_a = loaded.args.scale;
  down_args.a = up_args.d;
  down_args.scale_a = up_args.scale_d;
  const harness::Work chain = [&](Stream stream) {
    loaded.work()(stream);
    up_gemm.launch(up_args, stream);
    down_gemm.launch(down_args, stream);
  };
  for (const harness::Work& work : {chain, device().capture(chain)}) {
    loaded.workload.reset();
    hidden.reset();
    output.reset();
    run_watched("a chain from " + loaded.label, work);
    expect_right(loaded.workload);
    expect_right(hidden);
    expect_right(output);
  }
}

TEST_CASE("quantizer: a gated layer reads its output and feeds the next in FP8") {
  const Options early{.static_weights = true};
  std::vector<QuantizerCase> firsts;
  std::vector<Case> layers;
  for (const std::int64_t m : {16, 260}) {
    const bool few = m == 16;
    const Layout scales{.transposed = !few};
    Problem up = with_scaled_d(
        gated(fp8(few ? Scaling::row : Scaling::block, m, 2 * 384, 512), Gating::halves));
    Problem down = with_operands(fp8(Scaling::block, m, 256, 384));
    up.scale_a_layout = up.scale_d_layout = down.scale_a_layout = scales;
    firsts.push_back(
        {{.m = m, .k = 512, .granularity = few ? row : block_1x128, .scale_layout = scales}});
    layers.insert(layers.end(), {{up, early}, {down, early}});
  }
  precompile(firsts);
  precompile(layers);
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    expect_chain_right(firsts[i], layers[2 * i], layers[2 * i + 1]);
  }
}

}  // namespace
}  // namespace gemmsmith::test
