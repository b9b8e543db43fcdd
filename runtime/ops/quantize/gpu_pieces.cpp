#include "ops/quantize/gpu_pieces.h"

#include <fmt/format.h>

#include <bit>

#include "gpu/arguments.h"
#include "util/math.h"

namespace gemmsmith::gpu {

std::int64_t PieceSpec::pieces(std::int64_t m, std::int64_t k) const {
  return ceil_div(m, rows) * ceil_div(k, std::int64_t{rounds} * holders * units * kUnit / rows);
}

// Up to a warp, several pieces share a block.
PieceSpec along_rows(std::int64_t k, int units, int most_holders) {
  constexpr int kSharedBlock = 256, kWarp = 32;
  const auto wanted =
      static_cast<unsigned>(std::clamp<std::int64_t>(ceil_div(k, units * kUnit), 1, most_holders));
  const int holders =
      static_cast<int>(wanted <= kWarp ? std::bit_ceil(wanted) : round_up(wanted, kWarp));
  return {.threads = holders <= kWarp ? kSharedBlock : holders,
          .holders = holders,
          .units = units,
          .across = holders,
          .run = holders};
}

PieceSpec whole_rows(std::int64_t k, int units, int most_holders) {
  PieceSpec spec = along_rows(k, units, most_holders);
  spec.rounds = static_cast<int>(std::max<std::int64_t>(spec.pieces(1, k), 1));
  return spec;
}

std::string piece_constants(const PieceSpec& spec, const PieceKernel& kernel) {
  return fmt::format(
      "\n// ---- The pieces ----\nnamespace gemmsmith::pieces {{\n"
      "using In = {};\nusing Out = {};\n{}{}}}\n",
      device_type(kernel.in), device_type(kernel.out),
      define({{"kK", static_cast<int>(std::max<std::int64_t>(kernel.k, 1))},
              {"kOneScale", kernel.granularity == Granularity::tensor},
              {"kBlockScales", scales_of(kernel.granularity).are_blocks()},
              {"kGivenScale", kernel.given_scale},
              {"kPowerOfTwo", kernel.power_of_two},
              {"kThreads", spec.threads},
              {"kHolders", spec.holders},
              {"kUnits", spec.units},
              {"kRows", spec.rows},
              {"kAcross", spec.across},
              {"kRun", spec.run},
              {"kRounds", spec.rounds}}),
      kernel.definitions);
}

Program emit_pieces(const Architecture& architecture, const PieceSpec& spec,
                    const PieceKernel& kernel) {
  SourceText text = begin_source(architecture, kernel.entry);
  text.append(piece_constants(spec, kernel));
  text.include("gpu/team_block.cuh");
  text.include(kernel.file);
  const std::string blocks =
      spec.resident_blocks > 0 ? fmt::format(", {}", spec.resident_blocks) : "";
  text.append(fmt::format(R"(
extern "C" __global__ void __launch_bounds__({}{})
{}(const __grid_constant__ gemmsmith::{} p) {{
  gemmsmith::pieces::{}(p);
}}
)",
                          spec.threads, blocks, kernel.entry, kernel.params, kernel.function));
  return {source_of(architecture, kernel.entry, text.take()), {spec.threads}};
}

std::size_t PieceLauncher::workspace_bytes() const {
  return spec_.measures ? most_blocks(*modules_.front()) * sizeof(float) : 0;
}

PieceParams PieceLauncher::params(std::int64_t m, const View& scale, void* workspace) const {
  return {.scale = static_cast<float*>(const_cast<void*>(scale.data)),
          .maxima = static_cast<float*>(workspace),
          .scale_row = scale.strides.row,
          .scale_column = scale.strides.column,
          .turns = ceil_div(spec_.pieces(m, k_), spec_.threads / spec_.holders),
          .m = static_cast<int>(m),
          .maxima_count = 0,
          .release_next = releases_dependents(options_)};
}

// Each block of a first kernel leaves a maximum, and each block of the second reads them all.
int PieceLauncher::most_blocks(const Module& module) const {
  const int most = spec_.measures ? module.resident_clusters() : kMaxHipBlocks;
  return options_.max_sms > 0 ? std::min(most, options_.max_sms) : most;
}

}  // namespace gemmsmith::gpu
