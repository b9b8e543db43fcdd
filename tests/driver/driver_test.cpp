// The library on machines with other drivers, compilers and chips than the one that runs the tests.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "cuda.h"
#include "gemmsmith/gemmsmith.hpp"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

const Problem kProblem{.m = 16, .n = 64, .k = 64};

// The loader's path has NVRTC 13.0 and 12.1, and the toolkit has 12.8.
struct Machine {
  Machine() {
    static int made = 0;
    if (++made > 1) skip("needs a process of its own, which CTest gives it");
  }

  [[nodiscard]] std::vector<std::string> compilers_in_cache() const {
    std::vector<std::string> compilers;
    const std::vector<CacheListing> listings = list_cache(options);
    for (const CacheEntry& entry : listings.front().entries) compilers.push_back(entry.compiler);
    compilers.erase(std::unique(compilers.begin(), compilers.end()), compilers.end());
    return compilers;
  }

  // As another machine would, whose driver is for CUDA 13.
  void fill_cache_with_nvrtc_13() const {
    if (fork() == 0) {
      stand_in().version = 13000;
      Context(options).precompile(kProblem);
      _exit(0);
    }
    wait(nullptr);
    REQUIRE(compilers_in_cache() == std::vector<std::string>{"NVRTC 13.0"});
  }

  ScratchDirectory scratch;
  ScopedVariable toolkit{"CUDA_HOME", FOLDER "/toolkit"}, named{"GEMMSMITH_NVRTC", {}};
  ContextOptions options{.cache_dir = scratch.path()};
};

TEST_CASE_METHOD(Machine, "Planning and precompiling know the GPU and leave CUDA unstarted") {
  const Problem large{.m = 4096, .n = 4096, .k = 4096};
  const auto time_on = [&](int sms) {
    return Context({.target = "sm_90a", .sms = sms}).plan(large).front().estimated_us;
  };
  REQUIRE(time_on(114) != time_on(132));
  const Context context(options);
  CHECK(context.target() == "sm_90a");
  CHECK(context.plan(large).front().estimated_us == time_on(114));
  CHECK(time_on(0) == time_on(114));
  context.precompile(kProblem);
  CHECK(context.components().front().detail.starts_with("Stand-in, sm_90a, 114"));
  CHECK_FALSE(stand_in().started);

  (void)context.compile(kProblem);
  CHECK(stand_in().started);
}

TEST_CASE_METHOD(Machine, "A kernel is loaded once and never unloaded") {
  (void)Context(options).compile(kProblem);
  const int loaded = stand_in().loaded;
  CHECK(loaded > 0);
  (void)Context(options).compile(kProblem);
  CHECK(stand_in().loaded == loaded);
  CHECK(stand_in().unloaded == 0);
}

TEST_CASE_METHOD(Machine, "A CUDA 12 driver gets an NVRTC 12 that is new enough") {
  stand_in().version = 12020;
  (void)Context(options).compile(kProblem);
  CHECK(compilers_in_cache() == std::vector<std::string>{"NVRTC 12.8"});
}

TEST_CASE_METHOD(Machine, "An NVRTC that is too old is named") {
  stand_in().version = 12020;
  const ScopedVariable old("GEMMSMITH_NVRTC", FOLDER "/lib/libnvrtc.so.12");
  CHECK_ERROR(Context(options).compile(kProblem), Status::unavailable, "NVRTC 12.1", "12.4",
              "cu12");
}

TEST_CASE_METHOD(Machine, "An entry that is too new for the driver is a miss") {
  stand_in().version = 12080;
  fill_cache_with_nvrtc_13();
  ContextOptions strict = options;
  strict.on_miss = OnMiss::fail;
  CHECK_ERROR(Context(strict).precompile(kProblem), Status::cache_miss, "NVRTC 13.0", "CUDA 12");
  CHECK_ERROR(Context(strict).compile(kProblem), Status::cache_miss, "NVRTC 13.0", "CUDA 12");

  Context(options).precompile(kProblem);
  CHECK(compilers_in_cache() == std::vector<std::string>{"NVRTC 12.8"});
  CHECK_NOTHROW(Context(strict).compile(kProblem));
}

TEST_CASE_METHOD(Machine, "An entry that the driver refuses for any reason is a miss") {
  fill_cache_with_nvrtc_13();
  const ScopedVariable older("GEMMSMITH_NVRTC", FOLDER "/toolkit/lib64/libnvrtc.so.12");
  const Context context(options);
  // The context believes that the driver is for CUDA 13.
  stand_in().version = 12080;
  (void)context.compile(kProblem);
  CHECK(context.counters().unusable == stand_in().loaded);
  CHECK(compilers_in_cache() == std::vector<std::string>{"NVRTC 12.8"});
}

TEST_CASE_METHOD(Machine, "A named NVRTC that is too new for the driver gives an error") {
  stand_in().version = 12080;
  const ScopedVariable newer("GEMMSMITH_NVRTC", FOLDER "/lib/libnvrtc.so.13");
  CHECK_ERROR(Context(options).compile(kProblem), Status::runtime_failed, "NVRTC 13.0",
              "newer than the driver");
}

TEST_CASE_METHOD(Machine, "A GPU that cannot be used never gives the CPU silently") {
  const auto expect_told = [](std::string_view cause) {
    CHECK_ERROR(Context(), Status::unavailable, cause, "target to cpu");
    std::string warning;
    CHECK(Context({.warn = [&](std::string_view text) { warning = text; }}).target() == "cpu");
    CHECK(warning.find(cause) != std::string::npos);
    CHECK(Context({.target = "CPU"}).target() == "cpu");
  };
  stand_in() = {.version = 11080};
  expect_told("CUDA 11.8");
  stand_in() = {.start_result = 803};
  expect_told("803");
  stand_in() = {.capability = 75};
  expect_told("sm_75");
  stand_in() = {.start_result = 100};
  CHECK(Context().target() == "cpu");
}

TEST_CASE_METHOD(Machine, "Each chip gets a target whose code it runs") {
  const std::vector<std::pair<int, std::string>> targets{
      {80, "sm_80"},   {86, "sm_86"},   {87, "sm_87"},   {89, "sm_89"},
      {90, "sm_90a"},  {100, "sm_100"}, {101, "sm_101"}, {103, "sm_100"},
      {110, "sm_110"}, {120, "sm_120"}, {121, "sm_120"}};
  for (const auto& [capability, target] : targets) {
    stand_in().capability = capability;
    CHECK(Context(options).target() == target);
  }
}

}  // namespace
}  // namespace gemmsmith::test
