#include "ops/norm/gpu_kernels.h"

#include <fmt/format.h>

#include <algorithm>

#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

// Left to itself, ptxas saves registers by putting some loads off until the first have arrived.
int resident_blocks(const NormProblem& p, const PieceSpec& spec, bool whole) {
  constexpr int kAllRegisters = 64 << 10;
  if (!whole || spec.rounds > 1) return 1;
  const int loaded = spec.units * kUnit * column_bytes(p) / 4;
  const bool has_more_terms = p.centered || p.bias || p.weight_offset != 0;
  const int registers = std::max(loaded, 32) + (has_more_terms ? 64 : 32);
  return std::max(kAllRegisters / (registers * spec.threads), 1);
}

}  // namespace

int column_bytes(const NormProblem& p) {
  const auto bytes = [](std::optional<Type> type) { return type ? size_of(*type) : 0; };
  return bytes(p.x) * (1 + (p.residual ? 1 : 0) + (p.second_residual ? 1 : 0)) + bytes(p.weight) +
         bytes(p.bias);
}

// A multiprocessor has 128 lanes, so more threads would not finish a row sooner. Fewer threads with
// more units take fewer registers in all, which leaves room for a product's block or for more rows.
PieceSpec plan_norm(const NormProblem& p) {
  constexpr int kLanes = 128, kMostHolders = 512;
  const int most_units = column_bytes(p) <= 6 ? 4 : 2;
  const auto units =
      static_cast<int>(std::clamp<std::int64_t>(ceil_div(p.k, kLanes * kUnit), 2, most_units));
  if (p.granularity == Granularity::block_1x128) {
    // All of a thread's units lie in one block, so it works out one scale.
    PieceSpec spec =
        whole_rows(std::max<std::int64_t>(p.k, kScaleBlock), units == 3 ? 4 : units, kMostHolders);
    spec.run = kScaleBlock / (spec.units * kUnit);
    return spec;
  }
  PieceSpec spec = whole_rows(p.k, units, kMostHolders);
  spec.measures = p.granularity == Granularity::tensor && !p.given_scale;
  return spec;
}

PieceKernel norm_kernel(const NormProblem& p, std::string_view function, bool whole) {
  const std::string definitions =
      fmt::format("using Weight = {};\nusing Bias = {};\n", device_type(p.weight.value_or(f32)),
                  device_type(p.bias.value_or(f32))) +
      define({{"kWeighted", p.weight.has_value()},
              {"kOffsetsWeight", p.weight_offset != 0},
              {"kBiased", p.bias.has_value()},
              {"kResidual", p.residual},
              {"kSecondResidual", p.second_residual},
              {"kCentered", p.centered},
              {"kWhole", whole}});
  return {.entry = fmt::format("gemmsmith_{}_{}{}", function, p.centered ? "layer" : "rms",
                               whole ? "" : "_unaligned"),
          .file = "gpu/norm.cuh",
          .function = function,
          .params = "NormParams",
          .k = p.k,
          .in = p.x,
          .out = *p.y,
          .granularity = p.granularity,
          .given_scale = p.given_scale,
          .power_of_two = p.power_of_two,
          .definitions = definitions};
}

std::vector<Program> emit_norm(const Architecture& architecture, const NormProblem& p,
                               PieceSpec spec, bool whole) {
  spec.resident_blocks = resident_blocks(p, spec, whole);
  const auto emit = [&](std::string_view function) {
    return emit_pieces(architecture, spec, norm_kernel(p, function, whole));
  };
  if (spec.measures) return {emit("measure"), emit("normalize")};
  return {emit("normalize")};
}

}  // namespace gemmsmith::gpu
