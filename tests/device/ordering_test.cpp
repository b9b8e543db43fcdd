// Launches among other work: graphs, streams, and kernels that come before.
#include <cmath>

#include "device/problems.h"
#include "device/runner.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

std::vector<Case> dependent_cases() {
  std::vector<Case> cases;
  for (const std::int64_t m : {8, 400}) {
    Problem full = fp8(Scaling::row, m, 256, 512);
    full.beta = 1;
    full.bias = f32;
    Problem routed = in_form(fp8(Scaling::block, m, 256, 512), Form::experts, 4);
    for (const bool static_weights : {false, true}) {
      cases.push_back({full, {.static_weights = static_weights}});
      cases.push_back({fp8(Scaling::block, m, 256, 512), {.static_weights = static_weights}});
    }
    cases.push_back({routed, {.static_weights = true}});
    routed.gather = routed.scatter = true;
    cases.push_back({routed, {.static_weights = true}});
    Problem fused = with_operands({.m = m, .n = 256, .k = 256, .d = e4m3});
    fused.d_scaling = Granularity::tensor;
    cases.push_back({fused, {.static_weights = true}});
    for (const Form form : {Form::masked, Form::groups, Form::pointers}) {
      cases.push_back({in_form({.m = m, .n = 256, .k = 128}, form, 2), {.static_weights = true}});
    }
  }
  cases.push_back({{.m = 100, .n = 256, .k = 512}, {.schedule = {.tma = false}}});
  cases.push_back({in_form({.m = 16, .n = 16, .k = 16}, Form::strided, 300)});
  return cases;
}

TEST_CASE("A dependent launch waits for what the kernel before it writes", "[gpu]") {
  const std::vector<Case> cases = dependent_cases();
  precompile(cases);
  for (const Case& c : cases) {
    const std::string label = describe_planned(c);
    auto [gemm, workload] = checked(c);
    const auto late = [&](std::string_view name, const void* memory, std::size_t size) {
      if (memory == nullptr) return;
      const std::string what = label + ": " + std::string(name);
      INFO(what << " is written late");
      workload.reset();
      const Args args = workload.args(gemm);
      run_after_late_write(what, {static_cast<const std::byte*>(memory), size},
                           [&](Stream stream) { gemm.launch(args, stream); });
      expect_right(workload);
    };
    for (const Slot slot : workload.slots()) {
      if (slot == Role::b && c.options.static_weights) continue;
      late(workload.info(slot).name, workload.memory(slot).data(), workload.memory(slot).size());
    }
    const Args args = workload.args(gemm);
    const std::int64_t batch = c.problem.batch.max;
    late("groups", args.groups, batch * sizeof *args.groups);
    if (c.problem.form == Form::pointers) late("pointers to A", args.a, batch * sizeof(void*));
  }
}

// Square layers that keep the size of their values, with few rows and with many.
std::vector<Case> layers() {
  std::vector<Case> cases;
  const std::int64_t side = on_gpu() ? 4096 : 256;
  for (const std::int64_t m : {4, 64, 1000}) {
    const float alpha = 1 / std::sqrt(static_cast<float>(side));
    cases.push_back({{.m = m, .n = side, .k = side, .alpha = alpha}, {.static_weights = true}});
  }
  return cases;
}

TEST_CASE("In a chain each product reads what the one before it wrote") {
  precompile(layers());
  for (const Case& c : layers()) {
    const std::string label = describe_planned(c);
    INFO(label);
    auto [gemm, workload] = checked(c);
    const Bytes input = workload.read(Role::a);
    const Args forth = workload.args(gemm);
    Args back = forth;
    back.a = forth.d;
    back.d = workload.address(Role::a);

    const auto chain = [&](bool wait) -> harness::Work {
      return [&, wait](Stream stream) {
        for (int layer = 0; layer < 9; ++layer) {
          gemm.launch(layer % 2 == 0 ? forth : back, stream);
          if (wait) device().synchronize();
        }
      };
    };
    const auto result_of = [&](const harness::Work& work) {
      workload.write(Role::a, input);
      workload.reset();
      run_watched("a chain of " + label, work);
      return workload.read(Role::d);
    };
    const Bytes one_by_one = result_of(chain(true));
    CHECK((result_of(chain(false)) == one_by_one));
    CHECK((result_of(device().capture(chain(false))) == one_by_one));
    // The last layer's input is still in A.
    workload.write(Role::a, workload.read(Role::a));
    expect_right(workload);
    CHECK(std::isfinite(workload.check(budget(workload)).worst.want));
  }
}

TEST_CASE("A product may overwrite the input of the one before it") {
  for (const std::int64_t m : {4, 256}) {
    // The first leaves room for the second, which is done long before it unless it waits.
    const Case slow{{.m = m, .n = 16, .k = 16384}, split_k(1)};
    const Case quick{{.m = m, .n = 16384, .k = 16}, {.static_weights = true}};
    precompile({slow, quick});
    const Gemm first = compile(slow), second = compile(quick);
    Workload reader = make_workload(slow), writer = make_workload(quick);
    expect_right(second, writer);

    const Args reading = reader.args(first);
    Args overwriting = writer.args(second);
    overwriting.d = reader.address(Role::a);
    const auto both = device().capture([&](Stream stream) {
      first.launch(reading, stream);
      second.launch(overwriting, stream);
    });
    run_watched("overwriting the input of " + describe_planned(slow), both);
    expect_right(reader);
    CHECK((reader.read(Role::a) == writer.read(Role::d)));
  }
}

std::vector<Case> split_cases() {
  std::vector<Case> cases;
  for (const int parts : {4, 8}) {
    cases.push_back({{.m = 4, .n = 384, .k = 7168}, split_k(parts)});
    cases.push_back({fp8(Scaling::block, 4, 384, 7168), split_k(parts)});
  }
  return cases;
}

int repeats() { return on_gpu() && !settings().sanitize ? 1000 : 20; }

TEST_CASE("Each replay of a split of K gives the first one's bits") {
  precompile(split_cases());
  for (const Case& c : split_cases()) {
    const std::string label = describe_planned(c);
    INFO(label);
    auto [gemm, workload] = checked(c);
    const Bytes first = workload.read(Role::d);
    const Args args = workload.args(gemm);
    const auto replay = device().capture([&](Stream stream) { gemm.launch(args, stream); });

    // Runs of growing length, so that replays both follow a pause and follow each other.
    for (int done = 0, run = 1; done < repeats(); done += run++) {
      workload.reset();
      run_watched("replays of " + label, [&](Stream stream) {
        for (int i = 0; i < run; ++i) replay(stream);
      });
      REQUIRE((workload.read(Role::d) == first));
    }
  }
}

TEST_CASE("A persistent split of K may have more blocks than sums to share out", "[gpu]") {
  if (!on_hopper()) skip("only on sm_90a do blocks split K");
  std::vector<Case> cases;
  for (const int parts : {2, 3, 8}) {
    for (const int rows : {8, 16}) {
      const Schedule schedule{
          .tile = Tile{rows, 24, 64}, .split_k = parts, .persistent = true, .swap = true};
      cases.push_back({{.m = 1576, .n = 1536, .k = 512}, {.schedule = schedule}});
    }
  }
  expect_right(cases);
}

TEST_CASE("Two streams may run one split of K at once") {
  precompile(split_cases());
  for (Case c : split_cases()) {
    const Gemm gemm = compile(c);
    Workload one = make_workload(c);
    ++c.setup.seed;
    Workload two = make_workload(c);
    expect_right(gemm, one);
    expect_right(gemm, two);
    const Bytes first_one = one.read(Role::d), first_two = two.read(Role::d);
    const Args args_one = one.args(gemm), args_two = two.args(gemm);
    const harness::OwnedStream other = device().create_stream();

    for (int round = 0; round < repeats() / 20; ++round) {
      one.reset();
      two.reset();
      run_watched("two streams of " + describe(c), [&](Stream stream) {
        for (int i = 0; i < 20; ++i) {
          gemm.launch(args_one, stream);
          gemm.launch(args_two, other.get());
        }
      });
      REQUIRE((one.read(Role::d) == first_one));
      REQUIRE((two.read(Role::d) == first_two));
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
