// What is particular to words of several elements. The device tests' sweeps check the rest.
#include <algorithm>

#include "cpu/fixture.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

Context context_with(const Isa& isa, const test::ScratchDirectory& cache) {
  const test::ScopedVariable variable("GEMMSMITH_CPU_ISA", std::string(isa.name));
  return Context({.target = "cpu", .cache_dir = cache.path()});
}

TEST_CASE("int8 sums with a lifted B are exact at the extremes, in the longest passes") {
  skip_without_llvm();
  constexpr int kLongest = (1 << 17) - 1;
  const test::ScratchDirectory cache;
  const Context context = context_with(kAvx512Vnni, cache);
  std::vector<std::int8_t> x(kLongest, -128);
  x.insert(x.end(), kLongest, 127);
  for (const bool swap : {false, true}) {
    const Gemm gemm = context.compile({.m = 2, .n = 2, .k = kLongest, .a = int8},
                                      {.schedule = {.tile = Tile{2, 2, 1 << 16}, .swap = swap}});
    std::vector<std::int32_t> d(4, 1);
    gemm.launch({.a = x.data(), .b = x.data(), .d = d.data()});
    constexpr int kUnlike = -128 * 127 * kLongest;
    CHECK(d == std::vector{128 * 128 * kLongest, kUnlike, kUnlike, 127 * 127 * kLongest});
  }
}

TEST_CASE("Only the bf16 instruction takes a subnormal number for zero") {
  skip_without_llvm();
  constexpr std::uint16_t kOne = 0x3F80, kLeastNormal = 0x0080, kLargestPower = 0x7F00;
  const std::array<std::uint16_t, 3> a{kOne, kLeastNormal, kLeastNormal / 2},
      b{kOne, kLargestPower, kLargestPower};
  const test::ScratchDirectory cache;
  for (const auto& [isa, sum] : {std::pair{kAvx512Vnni, 4.0F}, std::pair{kAvx512Bf16, 3.0F}}) {
    const Gemm gemm = context_with(isa, cache).compile({.m = 1, .n = 1, .k = 3, .d = f32});
    float d = 0;
    gemm.launch({.a = a.data(), .b = b.data(), .d = &d});
    CHECK(d == sum);
  }
}

TEST_CASE("Kernels use the dot-product instructions, unless those are emulated") {
  const auto uses = [](const Isa& isa, const Problem& p, std::string_view instruction) {
    const auto kernels = plan(lower(p), {}, machine_with(isa));
    return std::ranges::count_if(kernels, [&](const PlannedKernel& kernel) {
      return emit(kernel.spec).find(instruction) != std::string::npos;
    });
  };
  const Problem floats{.m = up_to(512), .n = 2048, .k = 2048};
  Problem bytes = floats, mixed = floats;
  bytes.a = int8;
  mixed.b = e4m3;
  mixed.scaling = Scaling::weight_row;
  Isa emulated = kAvx512Bf16;
  emulated.emulated = true;
  CHECK(uses(kAvx512Vnni, bytes, "vpdpbusd") == 2);
  CHECK(uses(kAvx512Bf16, floats, "dpbf16ps") == 2);
  CHECK(uses(kAvx512Bf16, mixed, "llvm.x86") == 0);
  CHECK(uses(kAvx512Vnni, floats, "llvm.x86") == 0);
  CHECK(uses(emulated, bytes, "llvm.x86") + uses(emulated, floats, "llvm.x86") == 0);
}

}  // namespace
}  // namespace gemmsmith::cpu
