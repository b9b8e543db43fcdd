#include <algorithm>

#include "plan/gpu/cards.h"
#include "plan/mma/family.h"
#include "plan/random_problem.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

const Problem kLayer{.m = up_to(8192), .n = 4096, .k = 4096};

std::vector<Kernel> plan_on(const std::string& target, const Problem& problem,
                            const Options& options = {}) {
  return Context({.target = target}).plan(problem, options);
}

TEST_CASE("Every problem has a plan within each chip's means") {
  ProblemSource source(1, /*mixes=*/false);
  for (const gpu::Architecture& x : gpu::architectures().subspan(1)) {
    for (int i = 0; i < 20; ++i) {
      Problem p = source.problem();
      if (is_fp8(p.a) && x.fp8 == gpu::Fp8::none) continue;
      if (is_fp8(p.a) && x.fp8 == gpu::Fp8::fnuz) p.b = p.a = e4m3fnuz;
      Options options = source.options();
      options.schedule = {};
      const mma::Plan plan =
          gpu::make_plan(mma::Family{x, options, gpu::card_of(x.name, x.sms)}, lower(p));
      CAPTURE(std::string(x.name), i);
      CHECK(std::ssize(plan.kernels) <= mma::Family::kMaxKernels + 1);
      CHECK(plan.stretches.back().last_m >= p.m.max);
      for (const mma::KernelSpec& s : plan.kernels) {
        CHECK(s.shared_bytes <= x.shared_bytes);
        CHECK(s.threads <= 512);
        if (options.batch_invariant) CHECK(s.choice.split_k == 1);
        if (options.max_sms > 0) CHECK(s.choice.persistent);
      }
    }
  }
}

TEST_CASE("The other GPUs refuse what only Hopper has") {
  const std::string target = GENERATE("sm_80", "sm_100", "gfx942");
  const auto refuses = [&](const Schedule& schedule, std::string_view field) {
    check_error([&] { plan_on(target, kLayer, {schedule}); }, Status::unsupported, {field, target});
  };
  refuses({.tma = true}, "tma");
  refuses({.device_maps = true}, "device_maps");
  refuses({.cluster = 2}, "cluster");
  refuses({.tile = Tile{256, 256, 256}, .stages = 2}, "shared memory");
  for (const bool persistent : {false, true}) {
    CHECK(plan_on(target, kLayer, {{.tma = false, .persistent = persistent}})[0]
              .schedule.persistent == persistent);
  }
}

TEST_CASE("A chip names the FP8 that it has") {
  const auto refuses = [](const char* target, Type type, std::string_view remedy) {
    check_error([&] { plan_on(target, {.m = 8, .n = 64, .k = 128, .a = type}); },
                Status::unsupported, {target, remedy});
  };
  refuses("gfx90a", e4m3, "int8");
  refuses("gfx942", e4m3, "convert_to_fnuz");
  refuses("gfx942", e5m2, "e4m3fnuz");
  refuses("gfx950", e4m3fnuz, "Use e4m3.");
  refuses("sm_80", e4m3fnuz, "Use e4m3.");
}

TEST_CASE("On AMD a layer's kernels have two stages") {
  for (const Kernel& kernel : plan_on(GENERATE("gfx90a", "gfx942", "gfx950"), kLayer)) {
    CHECK(kernel.schedule.stages == 2);
  }
}

TEST_CASE("Each target says whether it has run on its hardware") {
  const std::vector<Component> components = Context({.target = "gfx942"}).components();
  for (const gpu::Architecture& x : gpu::architectures()) {
    const auto found = std::ranges::find(components, x.name, &Component::name);
    REQUIRE(found != components.end());
    CHECK(found->detail.starts_with(x.name.starts_with("sm_90") ? "has run" : "has never run"));
  }
}

}  // namespace
}  // namespace gemmsmith::test
