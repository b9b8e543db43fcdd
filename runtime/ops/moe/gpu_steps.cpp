// Emits and launches the kernels that route, sort and sum.
#include <fmt/format.h>

#include <algorithm>

#include "gpu/arguments.h"
#include "ops/moe/problem.h"
#include "ops/moe/steps.h"
#include "ops/parts.h"
#include "util/math.h"

namespace gemmsmith::moe {
namespace {

using gpu::define;

std::string alias(std::string_view name, std::string_view type) {
  return fmt::format("using {} = {};\n", name, type);
}

std::string ids_of(const MoeProblem& p) {
  return alias("Id", p.ids == int32 ? "int" : "i64") +
         define({{"kPicks", static_cast<int>(p.picks)},
                 {"kAllExperts", static_cast<int>(routed_experts(p))}});
}

std::string route_constants(const MoeProblem& p, const Routing& r) {
  return ids_of(p) + alias("Logit", gpu::device_type(r.logits)) +
         define({{"kSoftmax", r.scoring == Scoring::softmax},
                 {"kBiased", r.bias},
                 {"kGroups", static_cast<int>(r.groups)},
                 {"kKeptGroups", static_cast<int>(r.kept_groups)},
                 {"kRenormalizes", r.renormalize}});
}

std::string sort_constants(const MoeProblem& p) {
  return ids_of(p) + define({{"kExperts", static_cast<int>(p.experts)},
                             {"kMapped", p.all_experts > 0},
                             {"kWeighsInput", p.weighs_input}});
}

std::string sum_constants(const MoeProblem& p) {
  return ids_of(p) + alias("Element", gpu::device_type(p.x)) +
         define({{"kHidden", static_cast<int>(p.hidden)},
                 {"kWeighsInput", p.weighs_input},
                 {"kShared", p.shared}});
}

gpu::Program emit(const gpu::Architecture& architecture, std::string_view step, int threads,
                  std::string_view constants) {
  const std::string entry = fmt::format("gemmsmith_moe_{}", step);
  SourceText text = gpu::begin_source(architecture, entry);
  text.append(
      fmt::format("\n// ---- The layer ----\nnamespace gemmsmith::moe {{\n{}}}\n", constants));
  text.include(fmt::format("gpu/moe_{}.cuh", step));
  text.append(fmt::format(R"(
extern "C" __global__ void __launch_bounds__({})
{}(const __grid_constant__ gemmsmith::moe::Params p) {{
  gemmsmith::moe::{}(p);
}}
)",
                          threads, entry, step));
  return {gpu::source_of(architecture, entry, text.take()), {threads}};
}

class GpuSteps final : public Steps {
 public:
  GpuSteps(Parts& parts, const MoeProblem& p, const Options& options) : p_(p), options_(options) {
    const auto add = [&](const char* step, int threads, std::string_view constants,
                         const char* reason) {
      parts.add_gpu_kernel({.reason = reason, .name = step},
                           emit(parts.gpu()->architecture(), step, threads, constants), modules_);
    };
    add("sort", kSortThreads, sort_constants(p),
        "Each block counts all the pairs of a token and an expert, and places its share.");
    add("sum", kSumThreads, sum_constants(p), "Each thread adds up 16 bytes of a token's picks.");
    if (p.routing) {
      add("route", kRouteThreads, route_constants(p, *p.routing), "Each token has 32 threads.");
    }
  }

  void route(const Params& params, Stream stream) const override {
    launch(kRoute, ceil_div(params.tokens, kRouteThreads / 32), params, stream);
  }

  // More blocks would each still count every pair.
  void sort(const Params& params, Stream stream) const override {
    constexpr std::int64_t kMostBlocks = 64;
    const std::int64_t blocks = ceil_div(params.tokens * p_.picks, kSortThreads);
    launch(kSort, std::min(blocks, kMostBlocks), params, stream);
  }

  void sum(const Params& params, Stream stream) const override {
    launch(kSum, params.tokens * ceil_div(p_.hidden * size_of(p_.x), kSumThreads * 16), params,
           stream);
  }

 private:
  enum Step { kSort, kSum, kRoute };

  void launch(Step step, std::int64_t blocks, Params params, Stream stream) const {
    const std::int64_t most = options_.max_sms > 0 ? options_.max_sms : gpu::kMaxHipBlocks;
    params.release_next = gpu::releases_dependents(options_);
    modules_[step]->launch(std::min(blocks, most), &params, stream, options_.dependent_launch);
  }

  const MoeProblem& p_;
  Options options_;
  gpu::Modules modules_;
};

}  // namespace

std::unique_ptr<Steps> gpu_steps(Parts& parts, const MoeProblem& problem, const Options& options) {
  return std::make_unique<GpuSteps>(parts, problem, options);
}

}  // namespace gemmsmith::moe
