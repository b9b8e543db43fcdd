#include "plan/gpu/ranges.h"

#include <algorithm>

#include "emit/hopper/emit.h"
#include "plan/hopper/candidates.h"
#include "plan/hopper/cost.h"
#include "plan/hopper/plan.h"
#include "support/catch.h"

namespace gemmsmith::test {
namespace {

const std::vector<Problem> kLayers{
    {.n = 256, .k = 7168},
    {.n = 3072, .k = 22272},
    {.n = 3456, .k = 1176, .a = f16, .bias = f16},
    {.n = 2112,
     .k = 7168,
     .a = e4m3,
     .scaling = Scaling::block,
     .scale_a_layout = {.transposed = true}},
    {.n = 1536, .k = 2048, .a = e4m3, .scaling = Scaling::row, .form = Form::experts, .batch = 16},
};

Matmul over(Range m, Problem layer) {
  layer.m = m;
  return lower(layer);
}

TEST_CASE("Every range of a layer serves an M with the same kernel") {
  for (const Problem& layer : kLayers) {
    const Matmul wide = over(up_to(100'000), layer);
    const hopper::Plan all = hopper::make_plan(wide, {}, hopper::kDefaultSms);
    for (const Range range : {up_to(1), up_to(61), Range(1, 4099), Range(777, 40'001)}) {
      const Matmul narrow = over(range, layer);
      const hopper::Plan some = hopper::make_plan(narrow, {}, hopper::kDefaultSms);
      for (std::int64_t m = range.max; m >= std::max<std::int64_t>(range.min, 1); m = m * 4 / 5) {
        INFO("n " << layer.n << ", m " << m << " of " << range.max);
        const bool same = hopper::emit(narrow, some.kernels[some.kernel_for(m)]).text ==
                          hopper::emit(wide, all.kernels[all.kernel_for(m)]).text;
        CHECK(same);
      }
    }
  }
}

TEST_CASE("A range's few kernels are predicted to be nearly as fast as the best for each M") {
  for (const Problem& layer : kLayers) {
    const Matmul problem = over(up_to(65536), layer);
    const hopper::Plan plan = hopper::make_plan(problem, {}, hopper::kDefaultSms);
    const auto candidates = hopper::list_candidates(problem, {});
    double ratios = 0, count = 0;
    for (std::int64_t m = 8; m <= problem.m.max; m += m / 7, ++count) {
      const auto time = [&](const hopper::KernelSpec& spec) {
        return hopper::CostModel(problem, {}, spec, hopper::kDefaultSms).at(m).microseconds;
      };
      const double ratio =
          time(plan.kernels[plan.kernel_for(m)]) / time(std::ranges::min(candidates, {}, time));
      INFO("n " << layer.n << ", m " << m);
      // No kernel is chosen for more rows than these.
      if (m <= 16384) CHECK(ratio < 1.07);
      ratios += ratio;
    }
    INFO("n " << layer.n);
    CHECK(ratios / count < 1.015);
  }
}

TEST_CASE("A kernel that leads only where M fills its tiles serves only there") {
  const gpu::Timer time = [](std::size_t candidate, std::int64_t m) {
    if (candidate == 0) return 1.0;
    return m % 240 == 0 ? 0.95 : 1.03;
  };
  const auto [picks, stretches] = gpu::divide_range(over(up_to(2000), kLayers[0]), 2, time, 2);
  for (std::int64_t m = 1; m <= 2000; ++m) {
    INFO("m " << m);
    const int kernel = std::ranges::lower_bound(stretches, m, {}, &gpu::Stretch::last_m)->kernel;
    CHECK(picks[kernel] == (m % 240 == 0 ? 1 : 0));
  }
}

}  // namespace
}  // namespace gemmsmith::test
