#include "emit/hopper/quantizer.h"

#include <algorithm>

#include "core/fail.h"
#include "emit/hopper/emit.h"
#include "emit/kernel_files.h"

namespace gemmsmith::hopper {
namespace {

Source emit_kernel(const QuantizerProblem& p, const QuantizerSpec& s, std::string_view function) {
  const std::string entry = fmt::format("gemmsmith_{}_{}", function, name(p.granularity));
  SourceText text;
  text.include("cuda/elements.cuh");
  text.append(fmt::format(R"(
// ---- This kernel ----
namespace gemmsmith {{
using In = {};
using Out = {};
constexpr bool kOneScale = {}, kGivenScale = {};
constexpr int kK = {}, kThreads = {}, kTeam = {}, kUnits = {};
constexpr int kRows = {}, kAcross = {}, kRounds = {};
}}
)",
                          device_type(p.x), device_type(p.q), p.granularity == Granularity::tensor,
                          p.given_scale, std::max<std::int64_t>(p.k, 1), s.threads, s.team, s.units,
                          s.rows, s.across, s.rounds));
  text.include("cuda/quantize.cuh");
  text.append(fmt::format(R"(
extern "C" __global__ void __launch_bounds__({})
{}(const __grid_constant__ gemmsmith::QuantizeParams p) {{
  gemmsmith::follow_previous_kernel(p.release_next);
  gemmsmith::{}(p);
}}
)",
                          s.threads, entry, function));
  return source_of(entry, text.take());
}

}  // namespace

std::vector<Source> emit(const QuantizerProblem& problem, const QuantizerSpec& spec) {
  if (problem.q == e4m3fnuz) {
    fail(Status::unsupported, "q is e4m3fnuz, which sm_90a does not have. Use e4m3.");
  }
  std::vector<Source> sources;
  if (spec.measures) sources.push_back(emit_kernel(problem, spec, "measure"));
  sources.push_back(emit_kernel(problem, spec, "quantize"));
  return sources;
}

}  // namespace gemmsmith::hopper
