#include "ops/conv/cpu_plan.h"

#include <algorithm>

#include "plan/cpu/spec.h"

namespace gemmsmith::cpu {
namespace {

// Each block packs the weight anew, which this many rows repay. More would not stay in L2.
constexpr std::int64_t kMostRows = 256, kBlockBytes = 2 << 20;
// Each section copies the fine patches anew, which this many coarse channels repay.
constexpr std::int64_t kSectionRows = 256;
// Lanes and sections are all that threads can share in a sum. A large weight has sections enough.
constexpr std::int64_t kMostLanes = 32, kLanesBytes = 16 << 20;

std::int64_t block_rows(std::int64_t row_elements, Type type) {
  return std::clamp<std::int64_t>(kBlockBytes / (row_elements * size_of(type)), 1, kMostRows);
}

Options one_thread(Options options) {
  options.max_threads = 1;
  return options;
}

PassPlan plan_map(const Patches& p, Pass pass, const Options& options) {
  const bool refines = pass == Pass::refine;
  const std::int64_t rows = block_rows(p.features() + p.coarse_channels, p.type);
  Problem block{.m = {1, rows},
                .n = refines ? p.features() : p.coarse_channels,
                .k = refines ? p.coarse_channels : p.features(),
                .a = p.type,
                .b_layout = {.transposed = refines}};
  if (p.bias && pass == p.passes.front()) block.bias = stored_type(p.type);
  // A small batch is cut into shorter blocks for more threads.
  Options invariant = one_thread(options);
  invariant.batch_invariant = true;
  return {pass, rows, {block, invariant}};
}

// The result has `m` rows of `n`.
PassPlan plan_sum(const Patches& p, Pass pass, std::int64_t m, std::int64_t n,
                  const Options& options) {
  const std::int64_t section = std::min(m, kSectionRows), rows = block_rows(section + n, p.type);
  const Problem block{.m = {(m - 1) % section + 1, section},
                      .n = n,
                      .k = rows,
                      .a = p.type,
                      .d = f32,
                      .beta = 1,
                      .a_layout = {.transposed = true},
                      .b_layout = {.transposed = true}};
  // A is a row of ones, and B is one row of the result from each lane.
  const Problem merge{.m = 1,
                      .n = n,
                      .k = std::clamp<std::int64_t>(kLanesBytes / (m * n * kWord), 1, kMostLanes),
                      .a = f32,
                      .d = p.type,
                      .form = Form::strided,
                      .batch = m,
                      .a_layout = {.batch_stride = 0},
                      .b_layout = {.transposed = true, .stride = m * n, .batch_stride = n}};
  return {pass, rows, {block, one_thread(options)}, {{merge, options}}};
}

PassPlan plan_pass(const Patches& p, Pass pass, const Options& options) {
  switch (pass) {
    case Pass::correlate:
      return plan_sum(p, pass, p.coarse_channels, p.features(), options);
    case Pass::total_coarse:
      return plan_sum(p, pass, p.coarse_channels, 1, options);
    case Pass::total_fine:
      return plan_sum(p, pass, p.fine_channels, 1, options);
    default:
      return plan_map(p, pass, options);
  }
}

}  // namespace

std::vector<PassPlan> plan_passes(const Patches& patches, const Options& options) {
  std::vector<PassPlan> plans;
  plans.reserve(patches.passes.size());
  for (const Pass pass : patches.passes) plans.push_back(plan_pass(patches, pass, options));
  return plans;
}

}  // namespace gemmsmith::cpu
