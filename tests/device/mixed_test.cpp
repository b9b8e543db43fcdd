// 16-bit activations by 8-bit weights. `each_kind` and the sweep take them through all else.
#include <cmath>
#include <numeric>

#include "device/problems.h"
#include "device/runner.h"
#include "harness/elements.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

// A tile of `m` by `n`, in steps of two chunks. The CPU plans its own.
Options tiled(int m, int n, int split_k = 1) {
  if (!on_hopper()) return {};
  return {.schedule = {.tile = Tile{m, n, 256}, .split_k = split_k}};
}

TEST_CASE("Every code of a weight is decoded exactly") {
  if (!takes_mixed_types()) skip("This target does not mix types.");
  std::vector<std::uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), 0);
  const auto stored = std::as_bytes(std::span(codes));
  std::vector<Case> cases;
  for (const Type a : {bf16, f16}) {
    for (const Type b : {e4m3, e5m2, int8}) {
      for (const int rows : {8, 64}) {
        cases.push_back({{.m = 1, .n = 256, .k = 1, .a = a, .b = b, .d = f32}, tiled(rows, 64)});
        cases.back().setup.values = {{Role::a, harness::encode_all(a, std::vector{1.0})},
                                     {Role::b, Bytes(stored.begin(), stored.end())}};
      }
    }
  }
  precompile(cases);
  for (const Case& c : cases) {
    const Gemm gemm = compile(c);
    Workload workload = make_workload(c);
    run_watched(describe(c), work_of(gemm, workload));
    const std::vector<double> got = harness::decode_all(f32, workload.read(Role::d)),
                              wanted = harness::decode_all(c.problem.b.value(), stored);
    for (const std::uint8_t code : codes) {
      CAPTURE(describe(c), int{code});
      CHECK((std::isnan(wanted[code]) ? std::isnan(got[code]) : got[code] == wanted[code]));
    }
  }
}

TEST_CASE("Warps that divide K are right in tiles of every height", "[sanitize]") {
  if (!takes_mixed_types()) skip("This target does not mix types.");
  std::vector<Case> cases;
  for (const int n : {16, 24, 48, 56, 64}) {
    const int m = n < 50 ? 32 : n < 60 ? 16 : 8;
    const Problem layer = mixed(n % 16 ? f16 : bf16, n == 48 ? int8 : e4m3, m + 3, 400, 1296);
    cases.push_back({layer, tiled(m, n, 3)});
    cases.push_back({in_form(gated(layer, Gating::halves), Form::experts, 5), tiled(m, 2 * m)});
    cases.back().problem.gather = n > 50;
    // Each block then takes many tiles.
    cases.push_back({with_operands(layer), tiled(m, n)});
    cases.back().options.max_sms = on_hopper() ? 2 : 0;
  }
  expect_right(cases);
}

}  // namespace
}  // namespace gemmsmith::test
