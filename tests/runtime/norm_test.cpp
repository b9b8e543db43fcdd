// What a norm refuses, and which of its problems share kernels. tests/device checks its results.
#include <array>
#include <cmath>

#include "gemmsmith/gemmsmith.hpp"
#include "ops/checks.h"
#include "support/catch.h"

namespace gemmsmith {
namespace {

using enum Granularity;

constexpr Status kBad = Status::invalid_argument;

Signature signature(const NormProblem& problem) { return Signature({.problem = problem}); }

TEST_CASE("A wrong norm is refused with its field and a remedy") {
  CHECK_ERROR(signature({.k = -1}), kBad, "k is -1");
  CHECK_ERROR(signature({.x = e4m3}), kBad, "x is e4m3", "bf16");
  CHECK_ERROR(signature({.y = e4m3}), kBad, "y is e4m3", "granularity is none");
  CHECK_ERROR(signature({.y = bf16, .granularity = row}), kBad, "y is bf16", "int8");
  CHECK_ERROR(signature({.granularity = block_128x128}), kBad, "block_128x128", "block_1x128");
  CHECK_ERROR(signature({.eps = -1}), kBad, "eps is -1");
  CHECK_ERROR(signature({.eps = NAN}), kBad, "eps is nan");
  CHECK_ERROR(signature({.weight = int8}), kBad, "weight is int8");
  CHECK_ERROR(signature({.bias = tf32}), kBad, "bias is tf32");
  CHECK_ERROR(signature({.weight_offset = 1}), kBad, "weight_offset is 1", "no weight");
  CHECK_ERROR(signature({.granularity = row, .given_scale = true}), kBad, "given_scale", "row");
  CHECK_ERROR(signature({.power_of_two = true}), kBad, "power_of_two", "granularity is none");
  CHECK_ERROR(signature({.granularity = tensor, .given_scale = true, .power_of_two = true}), kBad,
              "power_of_two", "given");
  CHECK_ERROR(signature({.m = 2, .k = 8, .y_layout = {.stride = 7}}), kBad, "y_layout", "7");
  CHECK_ERROR(signature({.x_layout = {.transposed = true}}), kBad, "x_layout is transposed");
  CHECK_ERROR(signature({.sum_layout = {.stride = 8}}), kBad, "sum_layout", "no sum");
  CHECK_ERROR(Signature({"", NormProblem{}, {.schedule = {.stages = 2}}}), kBad,
              "a norm takes none");
}

TEST_CASE("A norm's results may be its inputs only if they lie exactly as those do") {
  std::array<std::array<float, 64>, 4> memory{};
  const float *x = memory[0].data(), *residual = memory[1].data(), *spare = memory[2].data();
  NormProblem p{.m = 2, .k = 8, .x = f32, .residual = true};
  const auto check = [&](const float* y, const float* sum, const float* weight = nullptr) {
    return check_arguments(signature(p).definition(),
                           {.tensors = {x, residual, weight, nullptr, y, sum}}, 0);
  };
  CHECK(check(x, residual));
  CHECK(check(residual, x));
  CHECK_ERROR(check(x, x), kBad, "y overlaps sum");
  CHECK_ERROR(check(spare, residual + 1), kBad, "sum overlaps residual");
  CHECK_ERROR(check(spare, nullptr), kBad, "sum is null");
  CHECK_ERROR(check(x, residual, spare), kBad, "weight is given", "set weight");
  p.sum_layout.stride = 16;
  CHECK_ERROR(check(spare, residual), kBad, "residual is sum itself");
  p.y = bf16;
  CHECK_ERROR(check(x, spare), kBad, "x is y itself");
}

TEST_CASE("Norms that differ in rows and eps and strides and static weights share their kernels") {
  const Request first{"", NormProblem{.m = 1, .k = 4096, .weight = bf16}};
  const Request second{
      "",
      NormProblem{
          .m = up_to(9000), .k = 4096, .eps = 1e-6F, .weight = bf16, .x_layout = {.stride = 4099}},
      {.static_weights = true}};
  const Context context({.target = "sm_90a"});
  const std::vector<Emitted> one = context.emit_operation(first),
                             other = context.emit_operation(second);
  REQUIRE((one.size() == 2 && other.size() == 2));
  CHECK((one[0].text == other[0].text && one[1].text == other[1].text));
}

}  // namespace
}  // namespace gemmsmith
