// What is timed has been checked. These tests assert nothing about speed.
#include "bench/race.h"

#include <algorithm>
#include <set>

#include "gemmsmith/context.h"
#include "program.h"

namespace gemmsmith::bench {
namespace {

TEST_CASE_METHOD(cli::Program, "a race leaves out wrong results and refusals, and says why") {
  require_cpu();
  const Context context({.target = "cpu", .cache_dir = path("cache")});
  const auto device = harness::open_device("cpu");
  const Problem problem{.m = 8, .n = 8, .k = 8, .a = f32};
  Problem skewed = problem;
  skewed.alpha = 1.01F;
  const auto inputs = rotations(*device, problem, {}).front();
  const Variant right = ours("", context.compile(problem), inputs).variants().front();
  const Variant wrong = ours("", context.compile(skewed), inputs).variants().front();
  const Variant idle{inputs, [](std::size_t, Stream) {}};

  using Variants = std::vector<Variant>;
  const std::vector<Timing> timings = race(
      *device, {{"right, if not its fastest",
                 [&] {
                   return Variants{idle, right};
                 }},
                {"idle", [&] { return Variants{idle}; }, true},
                {"wrong", [&] { return Variants{wrong}; }, true},
                {"absent", []() -> Variants { throw Error(Status::unavailable, "not here"); }}});
  CHECK((timings[0].us && timings[0].note.empty()));
  CHECK((!timings[1].us && cli::holds(timings[1].note, "64 unwritten")));
  CHECK((!timings[2].us && cli::holds(timings[2].note, "wrong result")));
  CHECK((!timings[3].us && timings[3].note == "not here"));
}

TEST_CASE_METHOD(cli::Program, "each set of a rotation is a whole copy at its own addresses") {
  require_cpu();
  const Context context({.target = "cpu", .cache_dir = path("cache")});
  const auto device = harness::open_device("cpu");
  const Form form =
      GENERATE(Form::strided, Form::pointers, Form::groups, Form::experts, Form::masked);
  CAPTURE(name(form));
  const Problem problem{.m = 6,
                        .n = 5,
                        .k = 9,
                        .a = e4m3,
                        .d = f32,
                        .scaling = Scaling::row,
                        .beta = 2,
                        .bias = f32,
                        .form = form,
                        .batch = 3};
  const Operation gemm = context.compile_operation({.problem = problem});
  const Rotation rotation = *rotations(*device, problem, {}).front();
  REQUIRE(rotation.size() == 64);

  std::set<const void*> outputs;
  std::set<std::vector<float>> results;
  for (std::size_t set = 0; set < rotation.size(); ++set) {
    gemm.launch(rotation.args(set));
    const Group last = rotation.products(set).back();
    const auto* d = static_cast<const float*>(last.d);
    outputs.insert(d);
    results.emplace(d, d + last.m * last.n);
    REQUIRE(std::ranges::equal(*results.begin(), std::span(d, last.m * last.n)));
  }
  CHECK(outputs.size() == 64);
}

}  // namespace
}  // namespace gemmsmith::bench
