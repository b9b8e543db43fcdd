// Small problems skip the copy of A and the epilogue, which random sizes seldom allow.
#include <future>
#include <random>

#include "cpu/fixture.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

// Small integers have exact sums in any order.
template <class In, class Out>
void expect_exact(const Problem& p, const Options& options) {
  const KernelSpec spec = plan(lower(p), options, host_machine()).front().spec;
  INFO(label(spec));
  CHECK(spec.d_in_place);
  CHECK(spec.a_in_place == (p.a == f32 && !spec.takes_dots()));

  const std::int64_t m = p.m.max, a_stride = p.a_layout.stride, d_stride = p.d_layout.stride;
  std::mt19937 random(5);
  std::vector<In> a(m * a_stride), b(p.n * p.k);
  for (auto* x : {&a, &b}) {
    for (In& element : *x) element = static_cast<In>(static_cast<int>(random() % 31) - 15);
  }
  constexpr Out kPadding = 12345;
  std::vector<Out> d(m * d_stride, kPadding), expected = d;
  for (std::int64_t i = 0; i < m; ++i) {
    for (std::int64_t j = 0; j < p.n; ++j) {
      Out& sum = expected[i * d_stride + j] = 0;
      for (std::int64_t k = 0; k < p.k; ++k) {
        sum += a[i * a_stride + k] * b[p.b_layout.transposed ? k * p.n + j : j * p.k + k];
      }
    }
  }

  const test::ScratchDirectory cache;
  const Context context({.target = "cpu", .cache_dir = cache.path()});
  const Gemm gemm = context.compile(p, options);
  // A new thread has no scratch memory, and some of these kernels ask for none.
  std::async(std::launch::async, [&] {
    gemm.launch({.a = a.data(), .b = b.data(), .d = d.data()});
  }).get();
  CHECK((d == expected));
}

TEST_CASE("Sums that go straight to a padded D on the CPU are exact and spare the padding") {
  skip_without_llvm();
  for (const bool transposed : {false, true}) {
    for (const bool swap : {false, true}) {
      const Options options{.schedule = {.tile = Tile{9, 64, 64}, .swap = swap}};
      Problem p{.m = 23, .n = 192, .k = 37, .a = f32};
      p.a_layout.stride = 41;
      p.b_layout.transposed = transposed;
      p.d_layout.stride = 195;
      expect_exact<float, float>(p, options);
      p.a = int8;
      expect_exact<std::int8_t, std::int32_t>(p, options);
    }
  }
}

TEST_CASE("On the CPU any epilogue or partial panel keeps the sums out of D") {
  const auto in_place = [](const Problem& p) {
    return plan(lower(p), {}, machine_with(kAvx2)).front().spec.d_in_place;
  };
  CHECK(in_place({.m = 32, .n = 32, .k = 32, .a = bf16, .d = f32}));
  CHECK(!in_place({.m = 32, .n = 33, .k = 32, .a = f32}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 0, .a = f32}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = bf16}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = int8, .d = f32}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = e4m3, .d = f32, .scaling = Scaling::row}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = f32, .alpha = 2}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = f32, .beta = 1}));
  CHECK(!in_place({.m = 32, .n = 32, .k = 32, .a = f32, .bias = f32}));
}

}  // namespace
}  // namespace gemmsmith::cpu
