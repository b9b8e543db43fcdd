#include "plan/cpu/planner.h"

#include "cpu/fixture.h"
#include "plan/random_problem.h"
#include "support/scratch.h"

namespace gemmsmith::cpu {
namespace {

const Machine kMachine = machine_with(kAvx2);

Matmul layer(Range m) { return lower({.m = m, .n = 4096, .k = 4096, .a = f32}); }

std::vector<PlannedKernel> plan_with(const Schedule& schedule) {
  return plan(layer(up_to(1000)), {.schedule = schedule}, kMachine);
}

TEST_CASE("The CPU streams B for few rows and packs it for many") {
  for (const Isa& isa : kIsas) {
    INFO(isa.name);
    const auto kernels = plan(layer(up_to(16384)), {}, machine_with(isa));
    REQUIRE(kernels.size() == 2);
    CHECK(kernels[0].spec.path == Path::streamed);
    CHECK(kernels[1].spec.path == Path::packed);
    CHECK(kernels[0].rows.max >= 4);
    CHECK(kernels[0].rows.max < 128);
    CHECK(plan(layer(1), {}, machine_with(isa)).size() == 1);
    CHECK(plan(layer(512), {}, machine_with(isa)).size() == 1);
  }
}

TEST_CASE("CPU plans of random problems cover every M and fit the registers") {
  test::ProblemSource source(3);
  for (int i = 0; i < 400; ++i) {
    const Matmul problem = lower(source.problem());
    const Machine machine = machine_with(kIsas[i % kIsas.size()]);
    const auto kernels = plan(problem, {}, machine);
    INFO(label(kernels.front().spec));
    CHECK(kernels.front().rows.min <= problem.m.min);
    CHECK(kernels.back().rows.max == problem.m.max);
    if (kernels.size() > 1) CHECK(kernels[1].rows.min == kernels[0].rows.max + 1);
    for (const PlannedKernel& kernel : candidates(problem, {}, machine)) {
      const KernelSpec& spec = kernel.spec;
      INFO(label(spec));
      CHECK(spec.registers() <= machine.isa.registers);
      CHECK(spec.span % spec.panel_width() == 0);
      if (is_block_scaled(problem) && spec.tile.k < problem.k) {
        CHECK(spec.tile.k % kScaleBlock == 0);
      }
    }
  }
}

TEST_CASE("With batch_invariant the order of a CPU's sums does not depend on M") {
  for (const Range m : {Range(1), Range(17), up_to(16384)}) {
    const auto kernels = candidates(layer(m), {.batch_invariant = true}, kMachine);
    CHECK(plan(layer(m), {.batch_invariant = true}, kMachine).size() == 1);
    const KernelSpec large = plan(layer(1000), {.batch_invariant = true}, kMachine).front().spec;
    for (const PlannedKernel& kernel : kernels) {
      CHECK(kernel.spec.path == large.path);
      CHECK(kernel.spec.tile.k == large.tile.k);
    }
  }
}

TEST_CASE("The CPU honours a tile and a path") {
  const Tile tile{30, 100, 72};
  for (const bool swap : {false, true}) {
    const Options options{.schedule = {.tile = tile, .swap = swap}};
    const auto kernels = plan_with(options.schedule);
    REQUIRE(kernels.size() == 1);
    CHECK(kernels[0].spec.tile == tile);
    CHECK(kernels[0].spec.path == (swap ? Path::streamed : Path::packed));
    CHECK(describe(kernels[0], options, kMachine).schedule == options.schedule);
  }
}

TEST_CASE("The CPU refuses each field that has no meaning on it") {
  constexpr Status kRefused = Status::unsupported;
  CHECK_ERROR(plan_with({.stages = 4}), kRefused, "stages is 4", "Leave it unset");
  CHECK_ERROR(plan_with({.cluster = 2}), kRefused, "cluster is 2", "Leave it unset");
  CHECK_ERROR(plan_with({.cluster_axis = Axis::n}), kRefused, "cluster_axis is n");
  CHECK_ERROR(plan_with({.split_k = 2}), kRefused, "split_k is 2", "Leave it unset");
  CHECK_ERROR(plan_with({.tma = true}), kRefused, "tma is true", "Leave it unset");
  CHECK_ERROR(plan_with({.persistent = false}), kRefused, "persistent is false");
  CHECK_ERROR(plan_with({.device_maps = true}), kRefused, "device_maps is true");
  CHECK_ERROR(plan(layer(8), {.max_sms = 100}, kMachine), kRefused, "max_sms is 100",
              "set max_threads");
}

TEST_CASE("The CPU accepts the values of GPU fields that describe it") {
  CHECK_NOTHROW(plan_with({.stages = 1,
                           .cluster = 1,
                           .split_k = 1,
                           .tma = false,
                           .persistent = true,
                           .device_maps = false}));
}

TEST_CASE("The CPU reports the permissions that it does not use") {
  const auto reason = [](const Matmul& problem, const Options& options) {
    return describe(plan(problem, options, kMachine).back(), options, kMachine).reason;
  };
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
  };
  CHECK(has(reason(lower({.m = 8, .n = 8, .k = 8, .a = tf32}), {}), "tf32 is multiplied as f32"));
  CHECK(has(reason(lower({.m = 8, .n = 8, .k = 8, .a = e4m3, .fast_accum = true}), {}),
            "fast_accum"));
  CHECK(has(reason(layer(8), {.static_weights = true}), "static_weights has no effect"));
  CHECK(!has(reason(layer(8), {}), "no effect"));
}

TEST_CASE("The CPU refuses a tile that cuts a scale block or needs too much memory") {
  const Matmul block = lower({.m = 64, .n = 256, .k = 512, .a = e4m3, .scaling = Scaling::block});
  CHECK_ERROR(plan(block, {.schedule = {.tile = Tile{64, 64, 192}}}, kMachine), Status::unsupported,
              "tile 64x64x192", "multiple of 128");
  const Matmul huge = lower({.m = 1 << 20, .n = 1 << 20, .k = 1 << 20});
  CHECK_ERROR(plan(huge, {.schedule = {.tile = Tile{16384, 16384, 512}}}, kMachine),
              Status::unsupported, "tile 16384x16384x512", "Use a smaller tile");
}

TEST_CASE("A CPU's scratch memory does not grow with the matrices") {
  constexpr std::int64_t kLarge = 1 << 13, kHuge = 1 << 22;
  const auto large = each_kind(up_to(kLarge), kLarge, kLarge);
  const auto huge = each_kind(up_to(kHuge), kHuge, 8 * kLarge);
  for (const Isa& isa : kIsas) {
    for (std::size_t i = 0; i < large.size(); ++i) {
      for (const bool swap : {false, true}) {
        const Options options{.schedule = {.swap = swap}};
        const KernelSpec spec = plan(lower(huge[i]), options, machine_with(isa)).front().spec;
        INFO(label(spec));
        CHECK(spec.scratch.bytes ==
              plan(lower(large[i]), options, machine_with(isa)).front().spec.scratch.bytes);
        CHECK(spec.scratch.bytes <= 8 << 20);
      }
    }
  }
}

TEST_CASE("The CPU plans threads up to the limit, and one for little work") {
  const auto threads = [](const Matmul& problem, const Options& options) {
    return describe(plan(problem, options, kMachine).back(), options, kMachine).threads;
  };
  CHECK(threads(layer(512), {}) == kMachine.cores);
  CHECK(threads(layer(512), {.max_threads = 3}) == 3);
  CHECK(threads(lower({.m = 32, .n = 32, .k = 32, .a = f32}), {}) == 1);
}

TEST_CASE("GEMMSMITH_CPU_ISA chooses the vectors") {
  for (const Isa& isa : kIsas) {
    const test::ScopedVariable variable("GEMMSMITH_CPU_ISA", std::string(isa.name));
    CHECK(host_machine().isa.name == isa.name);
  }
  const test::ScopedVariable variable("GEMMSMITH_CPU_ISA", "mmx");
  CHECK_ERROR(host_machine(), Status::invalid_argument, "GEMMSMITH_CPU_ISA is \"mmx\"", "avx2");
}

}  // namespace
}  // namespace gemmsmith::cpu
