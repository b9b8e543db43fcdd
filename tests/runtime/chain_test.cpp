// What a chain refuses, and when it has one kernel. tests/device checks its results.
#include <algorithm>
#include <array>

#include "gemmsmith/gemmsmith.hpp"
#include "ops/checks.h"
#include "support/catch.h"

namespace gemmsmith {
namespace {

constexpr Status kBad = Status::invalid_argument;

ChainProblem layer(Range m = up_to(8), std::int64_t k = 4096) {
  return {.norm = NormProblem{.m = m, .k = k, .residual = true, .granularity = Granularity::row},
          .product = {.m = m, .n = 4096, .k = k, .a = e4m3, .scaling = Scaling::row}};
}

Signature changed(const auto& change) {
  ChainProblem p = layer();
  change(p);
  return Signature({.problem = p});
}

TEST_CASE("A chain whose steps do not fit is refused") {
  CHECK_ERROR(changed([](auto& p) { p.norm.reset(); }), kBad, "both unset");
  CHECK_ERROR(changed([](auto& p) { p.quantizer.emplace(); }), kBad, "both set");
  CHECK_ERROR(changed([](auto& p) { p.norm->m = 8; }), kBad, "norm's m is 8", "0..8");
  CHECK_ERROR(changed([](auto& p) { p.norm->k = 64; }), kBad, "k is 64", "4096");
  CHECK_ERROR(changed([](auto& p) { p.norm->y = int8; }), kBad, "int8", "e4m3");
  CHECK_ERROR(changed([](auto& p) { p.product.scaling = Scaling::tensor; }), kBad,
              "granularity is row", "tensor");
  CHECK_ERROR(changed([](auto& p) { p.product.a_layout.stride = 5000; }), kBad, "a_layout");
  CHECK_ERROR(changed([](auto& p) { p.product.form = Form::strided; }), kBad, "form is strided");
  CHECK_ERROR(changed([](auto& p) { p.product.n = 0; }), kBad, "n is 0");
}

TEST_CASE("A chain does not write its sum over the residual") {
  ChainProblem p = layer(1, 16);
  p.product.n = 1;
  const Signature signature({.problem = p});
  std::array<std::array<float, 16>, kMaxTensors> memory{};
  LaunchArgs args;
  for (const TensorInfo& x : signature.tensors()) args.tensors[x.slot] = &memory[x.slot];
  CHECK(check_arguments(signature.definition(), args, 0));
  args.tensors[signature.find("sum").value()] = args.tensors[signature.find("residual").value()];
  CHECK_ERROR(check_arguments(signature.definition(), args, 0), kBad, "sum overlaps residual");
}

TEST_CASE("A chain has one kernel only for one row that fits, on Hopper") {
  const auto has_one = [](const char* target, const ChainProblem& p, const Options& options = {}) {
    const std::vector<Kernel> plan = Context({.target = target}).plan_operation({"", p, options});
    return std::ranges::count(plan, "one row", &Kernel::name) == 1;
  };
  CHECK(has_one("sm_90a", layer()));
  CHECK_FALSE(has_one("sm_89", layer()));
  CHECK_FALSE(has_one("sm_90a", layer({2, 8})));
  CHECK_FALSE(has_one("sm_90a", layer(1, 16384)));
  CHECK_FALSE(has_one("sm_90a", layer(), {.batch_invariant = true}));
}

}  // namespace
}  // namespace gemmsmith
