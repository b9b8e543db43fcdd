// Plans the GPU kernels of a quantiser.
#include <algorithm>
#include <bit>

#include "core/matmul.h"
#include "gpu/quantize_params.h"
#include "ops/quantize/gpu_kernels.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

constexpr int kThreads = 256, kWarp = 32, kUnits = 4;

// Up to a warp, several pieces share a block.
QuantizerSpec along_rows(std::int64_t k, int most_threads) {
  const auto wanted = static_cast<unsigned>(
      std::clamp<std::int64_t>(ceil_div(k, kUnits * kQuantizerUnit), 1, most_threads));
  const int holders =
      static_cast<int>(wanted <= kWarp ? std::bit_ceil(wanted) : round_up(wanted, kWarp));
  return {.threads = holders <= kWarp ? kThreads : holders,
          .holders = holders,
          .units = kUnits,
          .across = holders};
}

}  // namespace

std::int64_t QuantizerSpec::pieces(std::int64_t m, std::int64_t k) const {
  return ceil_div(m, rows) *
         ceil_div(k, std::int64_t{rounds} * holders * units * kQuantizerUnit / rows);
}

std::int64_t QuantizerSpec::turns(std::int64_t m, std::int64_t k) const {
  return ceil_div(pieces(m, k), threads / holders);
}

QuantizerSpec plan_quantizer(const QuantizerProblem& p) {
  constexpr int kBlockUnits = kScaleBlock / kQuantizerUnit;
  if (p.granularity == Granularity::block_1x128) {
    return {.threads = kThreads, .holders = kBlockUnits / 2, .units = 2, .across = kBlockUnits / 2};
  }
  if (p.granularity == Granularity::block_128x128) {
    constexpr int kHolders = kScaleBlock * kBlockUnits / kUnits;
    return {.threads = kHolders,
            .holders = kHolders,
            .units = kUnits,
            .rows = kScaleBlock,
            .across = kBlockUnits};
  }
  if (p.granularity == Granularity::tensor) {
    QuantizerSpec spec = along_rows(p.k, kWarp);
    spec.measures = !p.given_scale;
    return spec;
  }
  QuantizerSpec spec = along_rows(p.k, 1024);
  spec.rounds = static_cast<int>(std::max<std::int64_t>(spec.pieces(1, p.k), 1));
  return spec;
}

}  // namespace gemmsmith::gpu
