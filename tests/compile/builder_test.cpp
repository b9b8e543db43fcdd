#include <csignal>
#include <fstream>
#include <latch>
#include <thread>

#include "cache/fixture.h"
#include "util/parallel.h"

namespace gemmsmith::test {
namespace {

using namespace std::chrono_literals;

template <class Condition>
bool eventually(const Condition& condition) {
  for (int i = 0; i < 30'000 && !condition(); ++i) std::this_thread::sleep_for(1ms);
  return condition();
}

TEST_CASE_METHOD(CacheFixture, "Binaries come in order and equal sources compile once") {
  const std::vector sources{source("a"), source("b"), source("a"), source("c")};
  const bool warm = GENERATE(false, true);
  if (warm) REQUIRE(build(source("b")));
  Builder builder(options);
  const std::vector<Binary> binaries = builder.build(sources, compiler);
  REQUIRE(binaries.size() == 4);
  for (int i = 0; i < 4; ++i) CHECK(binaries[i].bytes == translate(sources[i]).bytes);
  CHECK(compilations == 3);
  CHECK(builder.counters().compiled == (warm ? 2 : 3));
  CHECK(builder.counters().cached == (warm ? 1 : 0));
  CHECK(builder.build({}, compiler).empty());
  CHECK(count_files(entry().parent_path()) == 3);
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(CacheFixture, "A hit needs no compiler and says which one built it") {
  REQUIRE(build());
  const Binary binary = Builder(options).build(std::vector{source()}, nullptr).at(0);
  CHECK(binary.compiler == "Test 1.0");
  CHECK(binary.log == "log");
}

TEST_CASE_METHOD(CacheFixture, "A compile error carries the log and is not cached") {
  Builder builder(options);
  const std::vector sources{source("good"), source("bad")};
  const Compiler picky = [&](const Source& given) {
    if (given.text == "bad") throw Error(Status::compile_failed, "line 1: no");
    return compiler.compile(given);
  };
  CHECK_ERROR(builder.build(sources, picky), Status::compile_failed, "line 1: no");
  CHECK(count_files(entry().parent_path()) == 1);
  CHECK(builder.build(sources, compiler).at(1).bytes == translate(sources[1]).bytes);
  CHECK(compilations == 2);
}

TEST_CASE_METHOD(CacheFixture, "A kernel that spills is used, with a warning") {
  compiler = [](const Source& given) {
    Binary binary = translate(given);
    binary.log = "ptxas info : 40 bytes stack frame, 40 bytes spill stores, 40 bytes spill loads";
    return binary;
  };
  CHECK(build());
  CHECK(warned_once("entry spills registers on sm_90a with Test 1.0"));
}

TEST_CASE_METHOD(CacheFixture, "Misses compile at the same time") {
  if (usable_cores() < 2) skip("one core");
  std::atomic<int> met = 0;
  Builder(options).build(std::vector{source("a"), source("b")}, [&](const Source& given) {
    Binary binary = compiler.compile(given);
    if (eventually([&] { return compilations == 2; })) ++met;
    return binary;
  });
  CHECK(met == 2);
}

TEST_CASE_METHOD(CacheFixture, "Threads that want one kernel compile it once") {
  bool shared = true;
  SECTION("with one builder") {}
  SECTION("with a builder each") { shared = false; }
  SECTION("with an unwritable cache") { write_text(options.cache_dir, ""); }
  compiler = [fast = compiler](const Source& given) {
    std::this_thread::sleep_for(50ms);
    return fast.compile(given);
  };
  Builder builder(options);
  std::atomic<int> right = 0;
  std::latch start(8);
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      start.arrive_and_wait();
      const std::vector sources{source()};
      right +=
          shared ? builder.build(sources, compiler)[0].bytes == translate(source()).bytes : build();
    });
  }
  threads.clear();
  CHECK(right == 8);
  CHECK(compilations == 1);
}

TEST_CASE_METHOD(CacheFixture, "Threads that store, evict and log at once get the right bytes") {
  int lines = 0;  // Callbacks run one at a time.
  options.log = [&lines](std::string_view) { ++lines; };
  options.cache_max_bytes = 1000;
  Builder builder(options);
  std::atomic<int> right = 0;
  std::vector<std::jthread> threads(4);
  for (int first = 0; std::jthread & thread : threads) {
    thread = std::jthread([&, first] {
      for (int i = first; i < first + 25; ++i) {
        const std::vector sources{source(std::to_string(i)), source(std::to_string(i + 1))};
        right += builder.build(sources, compiler)[1].bytes == translate(sources[1]).bytes;
      }
    });
    ++first;
  }
  threads.clear();
  const Counters counters = builder.counters();
  CHECK(right == 100);
  CHECK((counters.compiled == compilations && counters.compiled + counters.cached == 200));
  CHECK((counters.evicted > 0 && lines > 200));
}

TEST_CASE_METHOD(CacheFixture, "Of eight processes on a cold cache one compiles") {
  const fs::path tally = scratch.path() / "tally";
  compiler = [&](const Source& given) {
    std::ofstream(tally, std::ios::app) << 'x';
    std::this_thread::sleep_for(200ms);
    return translate(given);
  };
  std::array<pid_t, 8> children{};
  for (pid_t& child : children) child = start_process([&] { return build() && warnings.empty(); });
  for (const pid_t child : children) CHECK(succeeded(child));
  CHECK(read_text(tally) == "x");
  CHECK(count_files(entry().parent_path()) == 1);
}

TEST_CASE_METHOD(CacheFixture, "A lock dies with its owner") {
  const fs::path lock = entry().replace_extension("lock");
  compiler = [](const Source& given) {
    raise(SIGKILL);
    return translate(given);
  };
  REQUIRE_FALSE(succeeded(start_process([&] { return build(); })));
  REQUIRE(fs::exists(lock));

  compiler = translate;
  CHECK(succeeded(start_process([&] {
    alarm(30);  // Half the time after which a lock that is still held would be given up on.
    return build();
  })));
  CHECK_FALSE(fs::exists(lock));
}

TEST_CASE_METHOD(CacheFixture, "A lock whose owner is stuck is given up on") {
  const FileLock stuck(scratch.path() / "lock", 0ms);
  const auto start = std::chrono::steady_clock::now();
  const FileLock impatient(scratch.path() / "lock", 20ms);
  CHECK(std::chrono::steady_clock::now() - start >= 20ms);
  CHECK((stuck.held() && !impatient.held()));
}

TEST_CASE_METHOD(CacheFixture, "The warning callback may use the builder") {
  write_text(options.cache_dir, "");
  std::optional<Builder> builder;
  std::int64_t seen = 0;
  options.warn = [&](std::string_view) { seen = builder->counters().compiled; };
  builder.emplace(options).build(std::vector{source()}, compiler);
  CHECK(seen == 1);
}

}  // namespace
}  // namespace gemmsmith::test
