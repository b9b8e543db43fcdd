// The checker must pass what is right and fail what is wrong. Nothing here runs a kernel.
#include <algorithm>
#include <cmath>

#include "device/problems.h"
#include "harness/conv_reference.h"
#include "harness/estimate.h"
#include "harness/product.h"
#include "harness/random.h"
#include "harness/shortcuts.h"
#include "harness/sum.h"
#include "support/catch.h"

namespace gemmsmith::harness {
namespace {

using test::fp8;
using test::in_form;

Device& host() {
  static const auto device = open_device("cpu");
  return *device;
}

Bytes values(Type type, const std::vector<double>& list) { return encode_all(type, list); }

double rounded(Type type, double value) {
  return decode(type, encode_all(type, {&value, 1}).data());
}

// Plays a kernel for a dense problem without scales, that takes element i of K `weight(i)` times.
template <class Weight>
void multiply(const Workload& workload, Weight weight) {
  const Problem& p = workload.problem();
  const auto a = decode_all(p.a, workload.read(Role::a));
  const auto b = decode_all(p.a, workload.read(Role::b));
  const std::int64_t stride = std::max(p.d_layout.stride, p.n);
  for (std::int64_t row = 0; row < p.m.max; ++row) {
    for (std::int64_t column = 0; column < p.n; ++column) {
      double sum = 0;
      for (std::int64_t i = 0; i < p.k; ++i) {
        sum += weight(i) * a[row * p.k + i] * b[column * p.k + i];
        if (p.d != int32) sum = static_cast<float>(sum);
      }
      encode(*p.d, sum, workload.address(Role::d) + (row * stride + column) * size_of(*p.d));
    }
  }
}

void multiply(const Workload& workload) {
  multiply(workload, [](std::int64_t) { return 1; });
}

TEST_CASE("Every code of the narrow types survives decoding and encoding", "[harness]") {
  for (const Type type : {bf16, f16, e4m3, e5m2, e4m3fnuz, int8}) {
    int changed = 0;
    for (std::uint32_t code = 0; code < 1U << (8 * size_of(type)); ++code) {
      const double value = decode(type, reinterpret_cast<const std::byte*>(&code));
      std::uint32_t again = 0;
      encode(type, value, reinterpret_cast<std::byte*>(&again));
      changed += std::isfinite(value) && again != code ? 1 : 0;
    }
    CAPTURE(name(type));
    CHECK(changed == 0);
  }
}

TEST_CASE("Each type has its published limits and rounds ties to even", "[harness]") {
  CHECK(largest(f16) == 65504);
  CHECK(largest(e4m3) == 448);
  CHECK(largest(e5m2) == 57344);
  CHECK(largest(e4m3fnuz) == 240);
  CHECK(spacing(f16, 0) == 0x1p-24);
  CHECK(spacing(e4m3, 0) == 0x1p-9);
  CHECK(spacing(e4m3fnuz, 0) == 0x1p-10);
  CHECK(rounded(bf16, 257) == 256);
  CHECK(rounded(bf16, 259) == 260);
  CHECK(rounded(f32, 0.1) == 0.1F);
  CHECK(rounded(f16, 65519) == 65504);
  CHECK(std::isinf(rounded(f16, 65520)));
  CHECK(rounded(e4m3, -1e9) == -448);
  CHECK(rounded(e4m3fnuz, -1e-9) == 0);
  CHECK(rounded(int8, -200) == -128);
  CHECK(std::isnan(rounded(e4m3fnuz, NAN)));
}

TEST_CASE("One element of K that is dropped or doubled fails the check", "[harness]") {
  for (const Type type : {f32, tf32, bf16, f16, e4m3, e5m2, e4m3fnuz, int8}) {
    CAPTURE(name(type));
    const Workload workload(host(), Problem{.m = 16, .n = 24, .k = 1024, .a = type});
    multiply(workload);
    CHECK(workload.check().ok());
    for (const int times : {0, 2}) {
      multiply(workload, [&](std::int64_t i) { return i == 1023 ? times : 1; });
      CHECK(workload.check().wrong > 16 * 24 / 20);
    }
  }
}

TEST_CASE("Only kernels that round packed weights get a wider bound", "[harness]") {
  const Problem p{.m = up_to(4096), .n = 4096, .k = 4096, .packing = Packing{}};
  const auto rounds = [&](const char* target, int m, const Options& options = {}) {
    const Request request{.problem = p, .options = options};
    return shortcuts_of(Context({.target = target}), request, {.m = m}).rounded_weights;
  };
  CHECK(rounds("sm_90a", 4096));
  CHECK_FALSE(rounds("sm_90a", 16));
  CHECK_FALSE(rounds("sm_90a", 4096, {.batch_invariant = true}));
  CHECK_FALSE(rounds("sm_80", 4096));
}

TEST_CASE("The report places a wrong, a missing and a stray element", "[harness]") {
  Workload workload(host(), Problem{.m = 9, .n = 70, .k = 64, .d_layout = {.stride = 80}});
  const auto element = [&](std::int64_t row, std::int64_t column) {
    return workload.address(Role::d) + (row * 80 + column) * size_of(bf16);
  };
  CHECK(workload.check().unwritten == 9 * 70);

  multiply(workload);
  const double right = decode(bf16, element(7, 66));
  encode(bf16, right + 2 * spacing(bf16, std::abs(right)), element(7, 66));
  const Report report = workload.check();
  CHECK(
      report.summary().starts_with("1 of 630 wrong (0 unwritten, 0 NaN) in product 0, row 7, "
                                   "column 66; worst [0, 7, 66]"));
  CHECK(report.relative_error < 0x1p-8);

  for (const std::int64_t offset : {-1, 70, 9 * 80}) {
    workload.reset();
    multiply(workload);
    encode(bf16, NAN, element(0, offset));
    const Report stray = workload.check(1);
    CHECK(stray.checked == 2 * 70);
    CHECK_FALSE(stray.ok());
    CHECK(stray.first_stray == offset);
  }
}

TEST_CASE("Gaps and unused rows of the inputs hold NaN", "[harness]") {
  Problem problem = in_form(fp8(Scaling::row, 4, 8, 16), Form::masked, 2);
  problem.a_layout.stride = 32;
  const Workload workload(host(), problem, {.tables = {.counts = {1, 3}}});
  const auto numbers = [&](Type type, Slot role) {
    return std::ranges::count_if(decode_all(type, workload.download(role)),
                                 [](double value) { return !std::isnan(value); });
  };
  CHECK(numbers(e4m3, Role::a) == 4 * 16);
  CHECK(numbers(f32, Role::scale_a) == 4);
  CHECK(numbers(bf16, Role::d) == 0);
}

TEST_CASE("The reference gives a result worked by hand", "[harness]") {
  Problem problem = in_form(fp8(Scaling::row, 2, 1, 2), Form::experts, 2);
  problem.alpha = 2;
  problem.beta = -1;
  problem.bias = f16;
  problem.gather = problem.scatter = true;
  const Workload workload(host(), problem,
                          {.tables = {.gather = {1, 1}, .scatter = {1, 0}},
                           .values = {{Role::a, values(e4m3, {9, 9, 1, 2})},
                                      {Role::b, values(e4m3, {3, 4, 5, 6})},
                                      {Role::c, values(bf16, {10, 20})},
                                      {Role::scale_a, values(f32, {9, 0.5})},
                                      {Role::scale_b, values(f32, {3, 4})},
                                      {Role::bias, values(f16, {100, 50})}}});
  host().upload(workload.address(Role::d), values(bf16, {17 * 4 - 10 + 50, 11 * 3 - 20 + 100}));
  const Report report = workload.check();
  CHECK(report.checked == 2);
  CHECK(report.relative_error == 0);
  CHECK(report.ok());
}

TEST_CASE("The reference gives a gated result with computed scales worked by hand", "[harness]") {
  const bool halves = GENERATE(true, false);
  const Workload workload(
      host(),
      test::with_scaled_d({.m = 1,
                           .n = 4,
                           .k = 1,
                           .epilogue = "relu(gate) * up - x[n] / y",
                           .operands = {{"x"}, {"y", f16}},
                           .gating = halves ? Gating::halves : Gating::interleaved}),
      {.values = {{Role::a, values(bf16, {2})},
                  {Role::b, values(bf16, {15, halves ? -1.0 : 15, halves ? 15.0 : -1, 7})},
                  {named_role(0), values(f32, {8, 48})},
                  {named_role(1), values(f16, {2})}}});
  const auto verdict = [&](double scale, const std::vector<double>& d) {
    host().upload(workload.address(Role::scale_d), values(f32, {scale}));
    host().upload(workload.address(Role::d), values(e4m3, d));
    return workload.check();
  };
  CHECK(verdict(2, {448, -12}).ok());
  CHECK(verdict(2, {448, -13}).wrong == 1);
  CHECK(verdict(2.001, {448, -12}).summary().starts_with("scale_d: 1 of 1 wrong"));
  encode(e4m3, 0, workload.address(Role::d) + 2);
  CHECK(verdict(2, {448, -12}).first_stray == 2);
}

TEST_CASE("Bounds follow errors through an epilogue and tell the two gelus apart", "[harness]") {
  const Estimate gelu = apply(Op::gelu, {2}), approximate = apply(Op::gelu_tanh, {2});
  CHECK(std::abs(gelu.value - 1.9544997361) < 1e-9);
  CHECK(std::abs(approximate.value - 1.9545976941) < 1e-9);
  CHECK(gelu.error + approximate.error < approximate.value - gelu.value);
  CHECK(std::abs(apply(Op::multiply, {3, 0.5}, {-2, 0.25}).error - 1.875) < 1e-5);
  CHECK(apply(Op::relu, {-3, 1}).error == 0);
  CHECK(std::isinf(apply(Op::divide, {1}, {0.1, 0.2}).error));
  CHECK(std::isnan(apply(Op::max, {1}, {NAN}).value));
}

// Hopper's FP8 tensor core: each step keeps 13 bits below its largest term's leading one.
double add_truncating(double sum, std::span<const double> products) {
  const auto truncate = [](double value, double top) {
    const double unit = top == 0 ? 1 : std::ldexp(1.0, std::ilogb(top) - 13);
    return std::trunc(value / unit) * unit;
  };
  for (; !products.empty(); products = products.subspan(32)) {
    double top = std::abs(sum);
    for (const double product : products.first(32)) top = std::max(top, std::abs(product));
    sum = truncate(sum, top);
    for (const double product : products.first(32)) sum += truncate(product, top);
    sum = truncate(sum, std::abs(sum));
  }
  return sum;
}

TEST_CASE("The FP8 bounds hold for a truncating tensor core and are tight", "[harness]") {
  const std::string data = GENERATE("normal", "positive", "outliers");
  const int blocks = GENERATE(1, 8, 64);
  CAPTURE(data, blocks);
  double worst_promoted = 0, worst_fast = 0, mean_bound = 0;
  const std::uint64_t trials = 2000 / blocks;
  for (std::uint64_t trial = 0; trial < trials; ++trial) {
    Sum sum;
    double promoted = 0, fast = 0;
    for (std::uint64_t i = 0; i < static_cast<std::uint64_t>(blocks); ++i) {
      Bytes elements(256);
      fill_normal(e4m3, elements, {trial, i});
      std::vector<double> x = decode_all(e4m3, elements);
      if (data == "outliers") x[0] *= 4096;
      Block block{.terms = 128};
      for (int j = 0; j < 128; ++j) {
        x[j] = data == "positive" ? std::abs(x[j] * x[j + 128]) : x[j] * x[j + 128];
        block.sum += x[j];
        block.magnitude += std::abs(x[j]);
        block.top = std::max(block.top, std::abs(x[j]));
      }
      x.resize(128);
      sum.add(block);
      promoted += add_truncating(0, x);
      fast = add_truncating(fast, x);
    }
    const auto share = [&](double got, Arithmetic arithmetic) {
      return std::abs(got - sum.value()) / sum.error(arithmetic);
    };
    worst_promoted = std::max(worst_promoted, share(promoted, Arithmetic::fp8_promoted));
    mean_bound += sum.error(Arithmetic::fp8_promoted) / static_cast<double>(trials);
    worst_fast = std::max(worst_fast, share(fast, Arithmetic::fp8_fast));
  }
  CHECK(worst_promoted < 0.25);
  CHECK(worst_fast < 0.25);
  // A tenth of normal products are larger than 1.6, so dropping one of 1024 is seen.
  if (data == "normal" && blocks == 8) CHECK(mean_bound < 1.6);
}

TEST_CASE("Values of the wrong size are refused", "[harness]") {
  CHECK_ERROR(Workload(host(), Problem{.m = 2, .n = 2, .k = 2}, {.values = {{Role::a, Bytes(6)}}}),
              Status::invalid_argument, "a has 3 elements", "takes 4");
}

ConvProblem line(Type type, std::int64_t batch) {
  return {.batch = batch,
          .in_channels = 3,
          .out_channels = 4,
          .size = {33},
          .kernel = {2},
          .type = type,
          .gradients = true};
}

// Plays a kernel that writes to `workload` what is right for `model`.
void imitate(const Workload& workload, const Workload& model, Slot result) {
  const ConvReference reference(model, result);
  const Type type = workload.placement(result).type;
  for (std::int64_t i = 0, end = std::ssize(workload.read(result)) / size_of(type); i < end; ++i) {
    encode(type, reference.at(reference.index(i)).value,
           workload.address(result) + i * size_of(type));
  }
}

TEST_CASE("The check of a convolution finds one bad element and any stray write", "[harness]") {
  Workload workload(host(), line(bf16, 500));
  std::byte *dx = workload.address(ConvRole::dx), *workspace = workload.workspace(64);
  const auto after = [&](std::byte* place, std::uint16_t bits, double budget = Workload::kBudget) {
    workload.reset();
    imitate(workload, workload, ConvRole::dx);
    if (place != nullptr) host().fill(place, bits, 2);
    return workload.check(workload.passes().at(1), budget);
  };
  CHECK(after(nullptr, 0).ok());
  // The last position is the remainder, and no bound excuses the least value there.
  const Report remainder = after(dx + (99 + 2 * 33 + 32) * 2, 1);
  CHECK(remainder.summary().starts_with(
      "1 of 49500 wrong (0 unwritten, 0 NaN) in sample 1, channel 2, position 32;"));
  const Report sampled = after(dx + 2468, kOutputPoison, 1);
  CHECK((sampled.checked < 100 && sampled.unwritten == 1));
  CHECK(after(dx - 2, 0).first_stray == -1);
  CHECK(after(dx + 2 * 49500, 0).strays == 1);
  CHECK(after(workspace + 64, 0).workspace_overrun);
}

TEST_CASE("The check of a convolution tells TF32 products from exact ones", "[harness]") {
  const Workload exact(host(), line(f32, 2));
  Setup given;
  for (const Slot slot : {ConvRole::x, ConvRole::weight, ConvRole::dy})
    given.values[slot] = exact.read(slot);
  const Workload rough(host(), line(tf32, 2), given);
  Setup truncated = given;
  for (auto& [slot, bytes] : truncated.values) {
    for (std::size_t i = 0; i < bytes.size(); i += 4) {
      bytes[i] = std::byte{0};
      bytes[i + 1] &= std::byte{0xe0};
    }
  }
  const Workload model(host(), line(f32, 2), truncated);
  for (const Pass& pass : model.passes()) {
    imitate(exact, model, pass.result);
    imitate(rough, model, pass.result);
    CHECK_FALSE(exact.check(pass).ok());
    CHECK(rough.check(pass).ok());
  }
}

TEST_CASE("The check of a convolution misses no sample of a long sum", "[harness]") {
  const Workload workload(host(), line(tf32, 50'000), {.period = 7});
  imitate(workload, Workload(host(), line(tf32, 49'999), {.period = 7}), ConvRole::dweight);
  CHECK_FALSE(workload.check(workload.passes().at(2)).ok());
  imitate(workload, workload, ConvRole::dweight);
  CHECK(workload.check(workload.passes().at(2)).ok());
}

}  // namespace
}  // namespace gemmsmith::harness
