#include "ops/norm/gpu_kernels.h"

#include <fmt/format.h>

#include <algorithm>

#include "util/math.h"

namespace gemmsmith::gpu {

// A multiprocessor has 128 lanes, so more threads would not finish a row sooner. Fewer threads with
// more units take fewer registers in all, which leaves room for a product's block, or for more
// rows.
PieceSpec plan_norm(const NormProblem& p) {
  constexpr int kLanes = 128, kMostHolders = 512;
  const auto bytes = [](std::optional<Type> type) { return type ? size_of(*type) : 0; };
  const int column_bytes = bytes(p.x) * (p.residual ? 2 : 1) + bytes(p.weight) + bytes(p.bias);
  const int most_units = column_bytes <= 8 ? 4 : 2;
  // The threads under one block scale hold a unit each.
  const bool is_one_block = p.granularity == Granularity::block_1x128 && p.k <= kScaleBlock;
  const auto units =
      static_cast<int>(std::clamp<std::int64_t>(ceil_div(p.k, kLanes * kUnit), 2, most_units));
  PieceSpec spec = is_one_block ? whole_rows(kScaleBlock, 1, kMostHolders)
                                : whole_rows(p.k, units, kMostHolders);
  spec.measures = p.granularity == Granularity::tensor && !p.given_scale;
  return spec;
}

std::vector<Program> emit_norm(const Architecture& architecture, const NormProblem& p,
                               const Options& options, const PieceSpec& spec, bool whole) {
  const std::string definitions =
      fmt::format("using Weight = {};\nusing Bias = {};\n", device_type(p.weight.value_or(f32)),
                  device_type(p.bias.value_or(f32))) +
      define({{"kWeighted", p.weight.has_value()},
              {"kOffsetsWeight", p.weight_offset != 0},
              {"kBiased", p.bias.has_value()},
              {"kResidual", p.residual},
              {"kCentered", p.centered},
              {"kStaticWeights", options.static_weights},
              {"kWhole", whole}});
  const auto emit = [&](std::string_view function) {
    return emit_pieces(
        architecture, spec,
        {.entry = fmt::format("gemmsmith_{}_{}{}", function, p.centered ? "layer" : "rms",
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
         .definitions = definitions});
  };
  if (spec.measures) return {emit("measure"), emit("normalize")};
  return {emit("normalize")};
}

}  // namespace gemmsmith::gpu
