// One compiled problem over many values of M.
#include <algorithm>

#include "device/problems.h"
#include "device/runner.h"
#include "plan/hopper/plan.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

std::int64_t kernels_seen() {
  const Counters counters = context().counters();
  return counters.compiled + counters.cached;
}

std::vector<Range> served_ranges(const std::vector<Kernel>& plan) {
  std::vector<Range> ranges;
  for (const Kernel& kernel : plan) {
    ranges.insert(ranges.end(), kernel.serves.begin(), kernel.serves.end());
  }
  std::ranges::sort(ranges, {}, &Range::min);
  return ranges;
}

void expect_every_kernel_right(const Problem& problem) {
  const std::vector<Kernel> plan = context().plan(problem);
  const auto generic = std::ranges::count_if(plan, [](auto& k) { return k.serves.empty(); });
  CHECK(generic <= 1);
  CHECK(std::ssize(plan) - generic <= hopper::kMaxKernels);

  const Gemm gemm = compile({problem});
  const std::int64_t seen = kernels_seen();
  std::int64_t next = 1;
  for (const Range range : served_ranges(plan)) {
    CHECK(std::max<std::int64_t>(range.min, 1) == next);
    next = range.max + 1;
  }
  CHECK(next == problem.m.max + 1);
  for (const Kernel& kernel : plan) {
    if (kernel.serves.empty()) continue;
    const Range first = kernel.serves.front();
    for (const std::int64_t m : {std::max<std::int64_t>(first.min, 1), first.max}) {
      expect_right(gemm, {problem, {}, {.m = m}});
    }
  }
  expect_right(gemm, {problem, {}, {.m = 77, .misalign = {{Role::b, 1}}}});
  CHECK(kernels_seen() == seen);
}

TEST_CASE("A few bf16 kernels serve every M up to 16384") {
  expect_every_kernel_right({.m = up_to(16384), .n = on_gpu() ? 1280 : 96, .k = 1024});
}

TEST_CASE("A few block FP8 kernels serve every M up to 16384") {
  expect_every_kernel_right(fp8(Scaling::block, up_to(16384), on_gpu() ? 1280 : 96, 2048));
}

// The last `rows` of a matrix that has `of`.
Bytes last_rows(const Bytes& matrix, std::int64_t rows, std::int64_t of) {
  return {matrix.end() - std::ssize(matrix) / of * rows, matrix.end()};
}

TEST_CASE("With batch_invariant a row's bits depend on neither M nor its place") {
  const Problem layer = gated({.m = up_to(300), .n = 512, .k = 1024, .d = f32}, Gating::halves);
  std::vector<Case> cases{{layer, {.batch_invariant = true}},
                          {with_scaled_d(layer), {.batch_invariant = true}}};
  for (Problem problem : each_kind(up_to(1000), 2048, 2048)) {
    // Rounding to bf16 would hide most changes in the order of a sum.
    problem.d = f32;
    cases.push_back({problem, {.batch_invariant = true}});
  }
  precompile(cases);
  for (Case c : cases) {
    auto [gemm, all] = checked(c);
    const std::int64_t most = c.problem.m.max;
    for (const std::int64_t m : {1L, 2L, 17L, 128L, 129L, most - 1}) {
      c.setup.m = m;
      for (const Slot role : {Role::a, Role::scale_a}) {
        if (all.has(role)) c.setup.values[role] = last_rows(all.read(role), m, most);
      }
      Workload some = make_workload(c);
      expect_right(gemm, some);
      for (const Slot role : {Role::d, Role::scale_d}) {
        INFO(describe_planned(c) << ": " << gemm.tensor(role).name);
        if (all.has(role)) CHECK((some.read(role) == last_rows(all.read(role), m, most)));
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
