// What a host program may do with a `Gemm`: threads, CUDA contexts and a shared cache.
#include <future>

#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "util/rocm.h"

namespace gemmsmith::test {
namespace {

const Case kCase{fp8(Scaling::block, 200, 384, 512)};

template <class Function>
auto on_new_thread(Function function) {
  return std::async(std::launch::async, function);
}

TEST_CASE("Many threads may launch one Gemm") {
  constexpr int kThreads = 8, kLaunches = 50;
  Case c{fp8(Scaling::block, up_to(160), 256, 256)};
  const Gemm gemm = compile(c);
  std::vector<Workload> workloads;
  std::vector<harness::OwnedStream> streams;
  std::vector<Args> args;
  for (int i = 0; i < kThreads; ++i) {
    c.setup = {.seed = c.setup.seed + 1, .m = 1 + 3 * i * i, .misalign = {{Role::a, i / 7}}};
    args.push_back(workloads.emplace_back(make_workload(c)).args(gemm));
    streams.push_back(device().create_stream());
  }

  run_watched("launches from many threads", [&](Stream) {
    std::vector<std::future<void>> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.push_back(on_new_thread([&, i] {
        if (on_gpu()) gpu().bind_thread();
        for (int launch = 0; launch < kLaunches; ++launch) gemm.launch(args[i], streams[i].get());
      }));
    }
    for (auto& thread : threads) thread.get();
  });
  for (const Workload& workload : workloads) expect_right(workload);
}

TEST_CASE("A thread with no CUDA context may compile and launch") {
  precompile({kCase});
  const Context& shared = context();
  const Gemm gemm = on_new_thread([&] { return shared.compile(kCase.problem); }).get();
  for (const bool default_stream : {true, false}) {
    CAPTURE(default_stream);
    Workload workload = make_workload(kCase);
    const Args args = workload.args(gemm);
    run_watched("a launch from a new thread", [&](Stream stream) {
      on_new_thread([&] { gemm.launch(args, default_stream ? nullptr : stream); }).get();
    });
    expect_right(workload);
  }
}

TEST_CASE("A Gemm works in a second CUDA context", "[gpu]") {
  if (on_amd()) skip("HIP has no contexts");
  const Gemm gemm = compile(kCase);
  expect_right(gemm, kCase);
  // Twice, since a new context may have the address of one that was destroyed.
  for (int i = 0; i < 2; ++i) {
    const auto second = gpu().enter_new_context();
    expect_right(gemm, kCase);
    expect_right(Context({.target = settings().target}).compile(kCase.problem), kCase);
  }
  expect_right(gemm, kCase);
}

TEST_CASE("A Gemm runs on the stream of a CUDA context that is not current", "[gpu]") {
  if (on_amd()) skip("HIP has no contexts");
  const Gemm gemm = compile(kCase);
  const auto second = gpu().enter_new_context();
  Workload workload = make_workload(kCase);
  const Args args = workload.args(gemm);
  for (const bool in_primary : {true, false}) {
    workload.reset();
    run_watched("a launch on another context's stream", [&](Stream stream) {
      on_new_thread([&] {
        if (in_primary) gpu().bind_thread();
        gemm.launch(args, stream);
      }).get();
    });
    expect_right(workload);
  }
}

TEST_CASE("A Context outlives the CUDA context that it was made in", "[gpu]") {
  if (on_amd()) skip("HIP has no contexts");
  precompile({kCase});
  for (const bool green : {true, false}) {
    CAPTURE(green);
    auto entered = green ? gpu().enter_green_context(16) : gpu().enter_new_context();
    const Context made_there({.target = settings().target});
    entered.reset();
    const Gemm gemm = made_there.compile(kCase.problem);
    expect_right(gemm, kCase);
    if (!green) continue;
    Workload workload = make_workload(kCase);
    const Args args = workload.args(gemm);
    run_watched("a launch from a new thread",
                [&](Stream) { on_new_thread([&] { gemm.launch(args); }).get(); });
    expect_right(workload);
  }
}

TEST_CASE("A Gemm works in a green context", "[gpu]") {
  if (on_amd()) skip("HIP has no contexts");
  const Case split{{.m = 16, .n = 512, .k = 4096}, split_k(on_hopper() ? 8 : 2)};
  precompile({kCase, split});
  const Gemm before = compile(kCase);
  const auto green = gpu().enter_green_context(8);
  expect_right(before, kCase);
  expect_right(compile(split), split);
}

TEST_CASE("A Gemm may be compiled and dropped during a capture", "[gpu]") {
  const Case c{{.m = 24, .n = 136, .k = 328}};
  precompile({c});
  Workload workload = make_workload(c);
  const auto replay = device().capture([&](Stream stream) {
    const auto compile_and_launch = [&] {
      const Context own({.target = settings().target});
      own.compile(c.problem).launch(harness::to_args(workload.args()), stream);
      return own.counters();
    };
    CHECK(on_new_thread(compile_and_launch).get().cached > 0);
    CHECK(compile_and_launch().cached > 0);
  });
  run_watched("a graph whose Gemm is gone", replay);
  expect_right(workload);
}

TEST_CASE("A Gemm is refused on another AMD device", "[gpu]") {
  if (!on_amd()) skip("needs an AMD target");
  const Gemm gemm = compile(kCase);
  Workload workload = make_workload(kCase);
  int (*set_device)(int) = nullptr;
  open_hip_runtime().bind(set_device, "hipSetDevice");
  if (set_device(1) != 0) skip("needs two devices");
  check_error([&] { gemm.launch(workload.args(gemm)); }, Status::invalid_argument,
              {"device is 1", "on device 0"});
  set_device(0);
  expect_right(gemm, workload);
}

TEST_CASE("A second Context on the same cache compiles nothing") {
  precompile({});
  const ScratchDirectory cache;
  const auto compile_and_run = [&] {
    std::optional fresh = Context({.target = settings().target, .cache_dir = cache.path()});
    const Gemm gemm = fresh->compile(kCase.problem);
    const Counters counters = fresh->counters();
    fresh.reset();
    expect_right(gemm, kCase);
    return counters;
  };
  const Counters cold = compile_and_run(), warm = compile_and_run();
  CHECK(cold.compiled > 0);
  CHECK(warm.compiled == 0);
  CHECK(warm.cached == cold.compiled);
}

TEST_CASE("Wrong arguments launch nothing") {
  const Gemm gemm = compile(kCase);
  Workload workload = make_workload(kCase);
  const Bytes before = workload.download(Role::d);
  Args too_many = workload.args(gemm), no_scale = too_many;
  too_many.m = 201;
  no_scale.scale_b = nullptr;
  CHECK_ERROR(gemm.launch(too_many), Status::invalid_argument, "m is 201");
  CHECK_ERROR(gemm.launch(no_scale), Status::invalid_argument, "scale_b", "[3, 4]");
  CHECK((workload.download(Role::d) == before));
}

TEST_CASE("A kernel that builds tensor maps needs its workspace", "[gpu]") {
  if (!on_hopper()) skip("only sm_90a has tensor maps");
  const Case c{kCase.problem, {.schedule = {.device_maps = true}}};
  const Gemm gemm = compile(c);
  Workload workload = make_workload(c);
  CHECK(gemm.workspace_bytes() > 0);
  CHECK_ERROR(gemm.launch(harness::to_args(workload.args())), Status::invalid_argument,
              "workspace");
  expect_right(gemm, workload);

  // Maps that an earlier launch left there describe other operands.
  Workload other = make_workload(Case{c.problem, c.options, {.seed = 2}});
  Args args = harness::to_args(other.args());
  args.workspace = workload.args(gemm).workspace;
  run_watched("a workspace used again", [&](Stream stream) { gemm.launch(args, stream); });
  expect_right(other);
}

}  // namespace
}  // namespace gemmsmith::test
