// Emits the GPU kernels of a quantiser.
#include <fmt/format.h>

#include <algorithm>

#include "ops/quantize/gpu_kernels.h"

namespace gemmsmith::gpu {
namespace {

Program emit_kernel(const Architecture& architecture, const QuantizerProblem& p,
                    const QuantizerSpec& s, std::string_view function) {
  const std::string entry = fmt::format("gemmsmith_{}_{}", function, name(p.granularity));
  SourceText text = begin_source(architecture, entry);
  text.append(fmt::format(R"(
// ---- This kernel ----
namespace gemmsmith {{
using In = {};
using Out = {};
constexpr bool kOneScale = {}, kGivenScale = {};
constexpr int kK = {}, kThreads = {}, kHolders = {}, kUnits = {};
constexpr int kRows = {}, kAcross = {}, kRounds = {};
}}
)",
                          device_type(p.x), device_type(p.q), p.granularity == Granularity::tensor,
                          p.given_scale, std::max<std::int64_t>(p.k, 1), s.threads, s.holders,
                          s.units, s.rows, s.across, s.rounds));
  text.include("gpu/quantize.cuh");
  text.append(fmt::format(R"(
extern "C" __global__ void __launch_bounds__({})
{}(const __grid_constant__ gemmsmith::QuantizeParams p) {{
  gemmsmith::follow_previous_kernel(p.release_next);
  gemmsmith::{}(p);
}}
)",
                          s.threads, entry, function));
  return {source_of(architecture, entry, text.take()), {s.threads}};
}

}  // namespace

std::vector<Program> emit_quantizer(const Architecture& architecture,
                                    const QuantizerProblem& problem, const QuantizerSpec& spec) {
  std::vector<Program> programs;
  if (spec.measures) programs.push_back(emit_kernel(architecture, problem, spec, "measure"));
  programs.push_back(emit_kernel(architecture, problem, spec, "quantize"));
  return programs;
}

}  // namespace gemmsmith::gpu
