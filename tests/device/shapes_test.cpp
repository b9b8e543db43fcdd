// Sizes, strides and scales at which other libraries have gone wrong.
#include <set>

#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using harness::decode_all;
using harness::encode_all;

// `rows` copies of `row`.
Bytes repeated(Type type, std::int64_t rows, const std::vector<double>& row) {
  std::vector<double> values;
  for (std::int64_t i = 0; i < rows; ++i) values.insert(values.end(), row.begin(), row.end());
  return encode_all(type, values);
}

Bytes checked_result(const Case& c) { return checked(c).workload.read(Role::d); }

std::set<double> distinct_results(const Case& c) {
  const std::vector<double> values = decode_all(f32, checked_result(c));
  return {values.begin(), values.end()};
}

// Block FP8 of all ones, whose every row has the given scales along K.
Case ones(std::int64_t m, std::int64_t n, const std::vector<double>& scale_a,
          const std::vector<double>& scale_b) {
  const std::int64_t k = 128 * std::ssize(scale_a);
  Case c{fp8(Scaling::block, m, n, k)};
  c.problem.d = f32;
  c.setup.values = {{Role::a, repeated(c.problem.a, m * k, {1})},
                    {Role::b, repeated(c.problem.a, n * k, {1})},
                    {Role::scale_a, repeated(f32, m, scale_a)},
                    {Role::scale_b, repeated(f32, n / 128, scale_b)}};
  return c;
}

TEST_CASE("A partial tile counts its scale blocks", "[sanitize]") {
  expect_right({{fp8(Scaling::block, 1088, 2048, 2048)},
                {fp8(Scaling::block, 129, 128, 128)},
                {fp8(Scaling::block, 300, 576, 512)},
                {fp8(Scaling::block, 16, 576, 512)},
                {fp8(Scaling::block, 300, 2112, 512)},
                {fp8(Scaling::block, 300, 256, 192)},
                {fp8(Scaling::block_1x128, 129, 576, 192)}});
}

TEST_CASE("Each split of K uses its own scales") {
  Case c = ones(256, 256, {1, 2, 4, 8}, {1, 2, 4, 8});
  c.options = split_k(2);
  const std::set<double> results = distinct_results(c);
  CHECK(results == std::set<double>{10880});
}

TEST_CASE("No split of K cuts a scale block", "[sanitize]") {
  expect_right({{fp8(Scaling::block, 8, 256, 12800), split_k(8)},
                {fp8(Scaling::block, 8, 256, 384), split_k(2)}});
}

TEST_CASE("Row scales are not read past their end", "[sanitize]") {
  expect_right({{fp8(Scaling::row, 8352, 1536, 4096)}, {fp8(Scaling::row, 257, 1536, 4096)}});
}

TEST_CASE("Leading strides change no bit of the result") {
  const Case packed{fp8(Scaling::block, 4, 384, 256)};
  Case padded_a = packed, padded_d = packed;
  padded_a.problem.a_layout.stride = 384;
  padded_d.problem.d_layout.stride = 512;
  precompile({packed, padded_a, padded_d});
  const Bytes expected = checked_result(packed);
  CHECK((checked_result(padded_a) == expected));
  CHECK((checked_result(padded_d) == expected));
}

// The emulator plants its faults in this one.
TEST_CASE("One tile is right over several steps", "[sanitize]") {
  const Schedule schedule{.tile = Tile{64, 64, 64}};
  expect_right({{{.m = 64, .n = 64, .k = 256}, {on_gpu() ? schedule : Schedule{}}}});
}

TEST_CASE("N may be tiny", "[sanitize]") {
  expect_right({{fp8(Scaling::tensor, 576, 16, 7168)},
                {fp8(Scaling::tensor, 576, 1, 7168)},
                {fp8(Scaling::block, 576, 16, 7168)},
                {fp8(Scaling::block, 576, 1, 7168)},
                {{.m = 1, .n = 1, .k = 1}}});
}

TEST_CASE("Sizes may be odd") {
  expect_right({{{.m = 5, .n = 50257, .k = 768}},
                {{.m = 200, .n = 50257, .k = 64}},
                {{.m = 300, .n = 1280, .k = 1176}},
                {{.m = 300, .n = 1280, .k = 3420}},
                {fp8(Scaling::row, 300, 1280, 1176)},
                {fp8(Scaling::block, 7, 1280, 3420)}});
}

TEST_CASE("Each pointer may be aligned to one element only", "[sanitize]") {
  std::vector<Case> cases;
  for (const std::int64_t m : {8, 200}) {
    for (Problem problem : each_kind(m, 256, 384)) {
      problem.beta = 1;
      problem.bias = bf16;
      cases.push_back({problem});
    }
  }
  precompile(cases);
  for (Case c : cases) {
    const Gemm gemm = compile(c);
    for (const TensorInfo& x : gemm.tensors()) {
      c.setup.misalign = {{x.slot, 1}};
      expect_right(gemm, c);
    }
  }
}

TEST_CASE("Scales that are not powers of two are used exactly") {
  const std::vector<double> a{0.3F, 1.7F, 0.011F, 2.9F}, b{1.1F, 0.7F, 77.7F, 0.123F};
  double want = 0;
  for (std::size_t i = 0; i < a.size(); ++i) want += 128 * a[i] * b[i];
  const Case random{fp8(Scaling::block, 128, 512, 512)}, exact = ones(128, 512, a, b);
  precompile({random, exact});
  expect_right({random});
  for (const double got : distinct_results(exact)) CHECK(std::abs(got - want) < want * 0x1p-21);
}

TEST_CASE("The stride of a single row is ignored") {
  expect_right({{{.m = 1, .n = 512, .k = 512, .a = int8, .a_layout = {.stride = 0}}},
                {{.m = 1, .n = 512, .k = 512, .a = int8, .a_layout = {.stride = 1}}}});
}

TEST_CASE("With K of 0 the result is C and the bias", "[sanitize]") {
  std::vector<Case> cases;
  for (Problem problem : each_kind(130, 136, 0)) {
    cases.push_back({problem});
    problem.beta = 2;
    problem.bias = f32;
    cases.push_back({problem});
  }
  expect_right(cases);
}

TEST_CASE("The largest int8 sum is exact") {
  constexpr std::int64_t kLongest = 131071;
  const Bytes lowest = repeated(int8, 3 * kLongest, {-128});
  const Case c{.problem = {.m = 3, .n = 3, .k = kLongest, .a = int8},
               .setup = {.values = {{Role::a, lowest}, {Role::b, lowest}}}};
  const Bytes result = checked_result(c);
  CHECK(decode_all(int32, result) == std::vector<double>(9, 128 * 128 * kLongest));
}

TEST_CASE("Offsets into D pass 32 bits", "[gpu]") {
  expect_right({{{.m = 32769, .n = 65536, .k = 16, .a = int8}}});
}

TEST_CASE("Offsets into A pass 32 bits", "[gpu]") {
  // The odd stride is one that TMA cannot take.
  expect_right({{{.m = 258, .n = 64, .k = 256, .a = int8, .a_layout = {.stride = 1 << 24}}},
                {{.m = 130, .n = 64, .k = 256, .a = int8, .a_layout = {.stride = (1 << 24) + 1}}}});
}

TEST_CASE("A stride may pass 32 bits", "[gpu]") {
  constexpr std::int64_t kStride = (std::int64_t{1} << 32) + 256;
  expect_right({{{.m = 2, .n = 64, .k = 256, .a = int8, .a_layout = {.stride = kStride}}}});
}

}  // namespace
}  // namespace gemmsmith::test
