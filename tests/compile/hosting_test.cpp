// The builder in a host program that forks, or wants to stop.
#include <latch>
#include <thread>

#include "cache/fixture.h"
#include "util/process.h"

namespace gemmsmith::test {
namespace {

using namespace std::chrono_literals;

// A child that hangs dies of the alarm.
bool builds_in_child(Builder& builder, const Compiler& compiler, const Source& given) {
  return succeeded(start_process([&] {
    alarm(30);
    return builder.build({&given, 1}, compiler).at(0).bytes == translate(given).bytes;
  }));
}

TEST_CASE_METHOD(CacheFixture, "A child forked during a compilation can ask for that kernel") {
  Builder builder(options);
  std::mutex compilers_own;
  std::atomic<bool> started = false;
  const Compiler slow = [&](const Source& given) {
    const std::scoped_lock lock(compilers_own);
    if (!started.exchange(true)) std::this_thread::sleep_for(200ms);
    return translate(given);
  };
  const std::jthread compiling([&] { builder.build(std::vector{source()}, slow); });
  while (!started) std::this_thread::yield();
  CHECK(builds_in_child(builder, slow, source(GENERATE("text", "another"))));
}

TEST_CASE_METHOD(CacheFixture, "A fork does not wait for a callback, nor does its child") {
  std::latch entered(1), forked(1);
  std::atomic<bool> first = true;
  options.log = [&](std::string_view) {
    if (!first.exchange(false)) return;
    entered.count_down();
    forked.wait();
  };
  Builder builder(options);
  const std::jthread logging([&] { builder.build(std::vector{source()}, compiler); });
  entered.wait();
  CHECK(builds_in_child(builder, compiler, source()));
  forked.count_down();
}

TEST_CASE_METHOD(CacheFixture, "A host may interrupt a build, and keeps what was finished") {
  struct Interrupt {};
  std::atomic<int> asked = 0;
  options.before_compiling = [&] {
    if (++asked > 3) throw Interrupt{};
  };
  std::vector<Source> sources;
  for (char c = 'a'; c <= 'z'; ++c) sources.push_back(source({c}));
  CHECK_THROWS_AS(Builder(options).build(sources, compiler), Interrupt);
  CHECK(compilations == 3);

  options.before_compiling = nullptr;
  Builder later(options);
  later.build(sources, compiler);
  CHECK(later.counters().cached == 3);
}

TEST_CASE("A child that is asked changes nothing here, and may fail") {
  int touched = 0;
  CHECK(ask_child([&] { return std::to_string(++touched); }) == "1");
  CHECK(touched == 0);
  CHECK_FALSE(ask_child([]() -> std::string { throw std::runtime_error("no"); }).has_value());
  CHECK_FALSE(ask_child([]() -> std::string { _exit(3); }).has_value());
}

}  // namespace
}  // namespace gemmsmith::test
