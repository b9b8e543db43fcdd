#include <algorithm>
#include <cmath>

#include "core/problems.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "plan/hopper/plan.h"
#include "plan/random_problem.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

using hopper::KernelSpec;
using hopper::Load;

hopper::Plan plan_of(const Problem& problem, const Options& options = {},
                     int sms = hopper::kDefaultSms) {
  return hopper::make_plan(lower(problem), options, sms);
}

KernelSpec kernel_for(const Problem& problem, const Options& options = {}) {
  const hopper::Plan plan = plan_of(problem, options);
  return plan.kernels[plan.kernel_for(problem.m.max)];
}

// The limits of the hardware, restated apart from the planner's own rules.
void expect_legal(const KernelSpec& s) {
  CHECK(s.shared_bytes <= 232448);
  CHECK(s.blocks_per_sm * (s.shared_bytes + 1024) <= 233472);
  CHECK(s.choice.stages * s.chunks * (s.a.rows + s.b.rows) * 128 <= s.staging_at);
  CHECK(s.staging_at % 1024 == 0);
  CHECK(s.cluster_blocks() <= 8);
  CHECK(s.right().rows % 8 == 0);
  CHECK(s.right().rows <= 256);
  CHECK(s.left().rows <= 64 * s.consumers * s.slabs);
  if (s.producer_registers > 0) {
    CHECK(s.consumers * s.registers + s.producer_registers <= (s.consumers == 2 ? 504 : 512));
  } else {
    CHECK(s.blocks_per_sm * s.threads * s.registers <= 65536);
  }
}

TEST_CASE("Every valid problem gets legal Hopper kernels for all of its M") {
  ProblemSource source(2);
  for (int i = 0; i < 300; ++i) {
    const Problem problem = source.problem();
    const Options options = source.options();
    const hopper::Plan plan = plan_of(problem, options, source.any_of({132, 132, 114, 78}));
    REQUIRE(std::ssize(plan.kernels) - (plan.generic ? 1 : 0) <= hopper::kMaxKernels);
    REQUIRE(std::ranges::is_sorted(plan.stretches, {}, &gpu::Stretch::last_m));
    REQUIRE(plan.stretches.back().last_m >= problem.m.max);
    for (const KernelSpec& spec : plan.kernels) {
      INFO(label(lower(problem), spec));
      expect_legal(spec);
      if (spec.a.assumes_alignment() || spec.b.assumes_alignment()) CHECK(plan.generic);
      if (options.batch_invariant) CHECK(spec.choice.split_k == 1);
      if (options.max_sms > 0) {
        CHECK(spec.choice.persistent);
        CHECK(spec.cluster_blocks() <= options.max_sms);
      }
      if (options.schedule.tma == false) {
        CHECK((spec.a.threads_may_load() && spec.b.threads_may_load() && !spec.tma_store));
      }
    }
  }
}

TEST_CASE("Any Hopper candidate is legal, has a time, and is honoured when asked for") {
  ProblemSource source(3);
  for (int i = 0; i < 200; ++i) {
    const Problem problem = source.problem();
    Options options = source.options();
    const auto specs = hopper::list_candidates(lower(problem), options);
    const KernelSpec& spec = specs[source.below(specs.size())];
    INFO(label(lower(problem), spec));
    expect_legal(spec);
    options.schedule = spec.schedule();
    CHECK(kernel_for(problem, options).schedule() == spec.schedule());
    const Kernel kernel = Context({.target = "sm_90a", .sms = hopper::kDefaultSms})
                              .candidates(problem, options)
                              .front();
    CHECK((std::isfinite(kernel.estimated_us) && kernel.estimated_us > 0));
  }
}

TEST_CASE("TMA and persistence come in all four combinations") {
  for (const bool tma : {false, true}) {
    for (const bool persistent : {false, true}) {
      const KernelSpec spec = kernel_for({.m = 4096, .n = 4096, .k = 4096},
                                         {.schedule = {.tma = tma, .persistent = persistent}});
      CHECK(spec.choice.persistent == persistent);
      CHECK(spec.a.load == (tma ? Load::host_map : Load::aligned));
      CHECK(spec.tma_store == tma);
    }
  }
}

TEST_CASE("Only the operand that TMA cannot address is loaded by threads") {
  const KernelSpec spec = kernel_for({.m = 512, .n = 512, .k = 1001, .b_layout = {.stride = 1008}});
  CHECK(spec.a.load == Load::unaligned);
  CHECK(spec.b.load == Load::host_map);
}

TEST_CASE("A few tokens keep most multiprocessors busy, however narrow the layer") {
  for (const std::int64_t n : {1280, 2112, 4096}) {
    const KernelSpec spec = kernel_for({.m = 8, .n = n, .k = 8192}, {.static_weights = true});
    CHECK(spec.choice.swap);
    CHECK(n * spec.choice.split_k >= 64 * spec.b.rows);
  }
}

TEST_CASE("A mixed product's few rows get stages that only a kernel of one tile has room for") {
  const Problem problem{.m = 1, .n = 4096, .k = 4096, .a = bf16, .b = e4m3};
  Options options{.schedule = {.tile = Tile{16, 48, 256}, .split_k = 1}};
  CHECK(kernel_for(problem, options).choice.persistent);
  options.schedule.stages = 11;
  CHECK_FALSE(kernel_for(problem, options).choice.persistent);
}

TEST_CASE("Blocks share the loading of rows that lie across cache lines") {
  const KernelSpec spec = kernel_for({.m = 8192, .n = 2560, .k = 1176});
  CHECK(spec.a.straddles);
  CHECK(spec.choice.cluster == 2);
  CHECK_FALSE(kernel_for({.m = 8192, .n = 2560, .k = 1152}).a.straddles);
}

TEST_CASE("An impossible Hopper schedule is refused with its reason") {
  const Problem problem{.m = 512, .n = 512, .k = 512};
  const auto with_schedule = [&](const Schedule& s) { plan_of(problem, {.schedule = s}); };
  constexpr Status kRefused = Status::unsupported;
  CHECK_ERROR(with_schedule({.tile = Tile{128, 256, 64}, .stages = 6}), kRefused, "128x256x64",
              "6 stages", "232,448", "Use 4 stages");
  CHECK_ERROR(with_schedule({.tile = Tile{100, 128, 64}}), kRefused, "100x128x64",
              "multiples of 8");
  CHECK_ERROR(with_schedule({.tile = Tile{128, 128, 48}}), kRefused, "64, 128 or 256");
  CHECK_ERROR(with_schedule({.tile = Tile{256, 256, 64}}), kRefused, "registers");
  CHECK_ERROR(with_schedule({.cluster = 4, .split_k = 4}), kRefused, "16 blocks");
  CHECK_ERROR(with_schedule({.cluster = 2, .tma = false}), kRefused, "Use cluster 1");
  CHECK_ERROR(with_schedule({.tma = false, .device_maps = true}), kRefused, "device_maps");
  CHECK_ERROR(plan_of(problem, {.schedule = {.split_k = 2}, .batch_invariant = true}), kRefused,
              "batch_invariant");
  CHECK_ERROR(plan_of(problem, {.schedule = {.persistent = false}, .max_sms = 8}), kRefused,
              "max_sms 8");
  CHECK_ERROR(plan_of({.m = 8, .n = 8, .k = 8}, {.schedule = {.split_k = 2}}), kRefused, "K = 8");
  CHECK_ERROR(plan_of(with(problem, &Problem::a, e4m3fnuz)), kRefused, "Use e4m3");
}

}  // namespace
}  // namespace gemmsmith::test
