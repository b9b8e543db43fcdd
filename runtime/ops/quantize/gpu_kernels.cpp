#include "ops/quantize/gpu_kernels.h"

#include <fmt/format.h>

namespace gemmsmith::gpu {

PieceSpec plan_quantizer(const QuantizerProblem& p) {
  constexpr int kUnits = 4, kBlockUnits = kScaleBlock / kUnit;
  if (p.granularity == Granularity::block_1x128) return along_rows(kScaleBlock, 2, kBlockUnits);
  if (p.granularity == Granularity::block_128x128) {
    constexpr int kHolders = kScaleBlock * kBlockUnits / kUnits;
    return {.threads = kHolders,
            .holders = kHolders,
            .units = kUnits,
            .rows = kScaleBlock,
            .across = kBlockUnits,
            .run = kBlockUnits};
  }
  if (p.granularity == Granularity::row) return whole_rows(p.k, kUnits, 1024);
  PieceSpec spec = along_rows(p.k, kUnits, 32);
  spec.measures = !p.given_scale;
  return spec;
}

PieceKernel quantizer_kernel(const QuantizerProblem& p, std::string_view function) {
  return {.entry = fmt::format("gemmsmith_{}_{}", function, name(p.granularity)),
          .file = "gpu/quantize.cuh",
          .function = function,
          .params = "QuantizeParams",
          .k = p.k,
          .in = p.x,
          .out = p.q,
          .granularity = p.granularity,
          .given_scale = p.given_scale,
          .power_of_two = p.power_of_two};
}

std::vector<Program> emit_quantizer(const Architecture& architecture, const QuantizerProblem& p,
                                    const PieceSpec& spec) {
  const auto emit = [&](std::string_view function) {
    return emit_pieces(architecture, spec, quantizer_kernel(p, function));
  };
  if (spec.measures) return {emit("measure"), emit("quantize")};
  return {emit("quantize")};
}

}  // namespace gemmsmith::gpu
