// Hopper kernels are compiled here, and run by the device tests.
#include <algorithm>

#include "compile/nvrtc.h"
#include "compile/parallel.h"
#include "core/environment.h"
#include "emit/hopper/emit.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "plan/hopper/plan.h"
#include "plan/random_problem.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

struct Sample {
  Problem problem;
  hopper::KernelSpec spec;
};

// A spill or a serialised multiply (C75xx) still compiles, and shows only in the log.
void expect_clean_logs(const std::vector<Sample>& samples) {
  if (const Component nvrtc = nvrtc_component(); !nvrtc.found) skip(nvrtc.detail);
  std::vector<std::string> logs(samples.size());
  run_in_parallel(samples.size(), [&](std::size_t i) {
    logs[i] = compile_with_nvrtc(hopper::emit(samples[i].problem, samples[i].spec)).log;
  });
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto says = [&](const char* part) { return logs[i].find(part) != std::string::npos; };
    INFO(label(samples[i].problem, samples[i].spec) << "\n" << logs[i]);
    CHECK(says(" 0 bytes stack frame, 0 bytes spill stores"));
    CHECK_FALSE(says("C75"));
    CHECK_FALSE(says("warning"));
  }
}

std::uint64_t seed() {
  const std::string text = environment("GEMMSMITH_TEST_SEED");
  return text.empty() ? 1 : std::stoull(text);
}

TEST_CASE("A sample of all legal Hopper schedules compiles cleanly") {
  ProblemSource source(seed());
  std::vector<Sample> samples;
  for (int i = 0; i < 120; ++i) {
    const Problem problem = source.problem();
    auto specs = hopper::list_candidates(problem, source.options());
    // Kernels that trade registers are few, but they are the ones with none to spare.
    const auto roomy = [](const hopper::KernelSpec& s) { return s.producer_registers == 0; };
    if (i % 2 == 0 && !std::ranges::all_of(specs, roomy)) std::erase_if(specs, roomy);
    samples.push_back({problem, specs[source.below(specs.size())]});
    if (i % 8 == 0) samples.push_back({problem, hopper::generic_kernel(problem)});
  }
  expect_clean_logs(samples);
}

TEST_CASE("The kernels that a server gets compile cleanly") {
  const Problem layer{.m = up_to(16384), .n = 4096, .k = 7168};
  std::vector<Problem> problems(4, layer);
  for (int i = 1; i < 4; ++i) problems[i].a = e4m3;
  problems[1].scaling = Scaling::row;
  problems[2].scaling = problems[3].scaling = Scaling::block;
  problems[3].form = Form::experts;
  problems[3].batch = 32;

  std::vector<Sample> samples;
  for (Problem& problem : problems) {
    problem = validate(problem);
    const auto plan = hopper::make_plan(problem, {.static_weights = true}, hopper::kDefaultSms);
    for (const hopper::KernelSpec& spec : plan.kernels) samples.push_back({problem, spec});
  }
  expect_clean_logs(samples);
}

std::string source_for(const Problem& problem, Schedule schedule) {
  schedule.tile = {128, 128, 64};
  schedule.stages = 4;
  return Context({.target = "sm_90a"}).emit(problem, {.schedule = schedule});
}

TEST_CASE("Layers of different sizes share a kernel") {
  const Schedule schedule{.cluster = 1, .split_k = 1, .persistent = true, .swap = false};
  CHECK(source_for({.m = 4096, .n = 4096, .k = 4096}, schedule) ==
        source_for({.m = up_to(512), .n = 1280, .k = 8192}, schedule));
}

TEST_CASE("The generic Hopper kernel is the same for all sizes") {
  const auto generic = [](std::int64_t n, std::int64_t k) {
    const Problem problem = validate({.m = up_to(n + k), .n = n, .k = k});
    return hopper::emit(problem, hopper::generic_kernel(problem)).text;
  };
  CHECK(generic(50257, 1176) == generic(1, 3));
}

TEST_CASE("An emitted kernel includes nothing") {
  const std::string text = source_for({.m = 512, .n = 512, .k = 512}, {});
  CHECK(text.find("wgmma.mma_async") != std::string::npos);
  CHECK(text.find("#include") == std::string::npos);
}

}  // namespace
}  // namespace gemmsmith::test
