#include "cuda/hopper_params.h"

#include <bit>

#include "core/math.h"

namespace gemmsmith::cuda {
namespace {

hopper::Divisor divisor(std::int64_t value) {
  const auto d = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<unsigned>(std::bit_width(d - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - d;
  return {static_cast<int>(value), static_cast<unsigned>((excess << 32) / d + 1), shift};
}

}  // namespace

LaunchConfig launch_shape(const hopper::KernelSpec& spec) {
  return {.grid = {static_cast<unsigned>(spec.cluster_blocks()), 1, 1},
          .block = {static_cast<unsigned>(spec.threads), 1, 1},
          .shared_bytes = static_cast<unsigned>(spec.shared_bytes),
          .stream = nullptr,
          .attributes = nullptr,
          .attribute_count = 0};
}

void set_stream(LaunchConfig& config, Stream stream, const Options& options) {
  static constexpr LaunchAttribute kDependent{kProgrammaticStreamSerialization, {1}};
  config.stream = stream;
  config.attributes = &kDependent;
  config.attribute_count = options.dependent_launch ? 1 : 0;
}

void set_tile_order(hopper::Params& params, const hopper::KernelSpec& spec,
                    std::int64_t inner_batch) {
  const std::int64_t down = ceil_div<std::int64_t>(params.m, spec.span_m());
  const std::int64_t across = ceil_div<std::int64_t>(params.n, spec.span_n());
  // Bands of even height, so that the last is no sliver.
  const std::int64_t band = ceil_div(down, ceil_div(down, spec.band));
  params.tiles_m = static_cast<int>(down);
  params.tiles_n = static_cast<int>(across);
  params.product_tiles = divisor(down * across);
  params.band_tiles = divisor(band * across);
  params.band = divisor(band);
  params.last_band = divisor((down - 1) % band + 1);
  params.inner_batch = divisor(inner_batch);
}

void set_input_maps(hopper::Params& params, hopper::TensorId id, const hopper::Side& side,
                    const Stored& x, int rank, Gating gating) {
  if (side.load != hopper::Load::host_map) return;
  if (side.transposed) return encode(params.maps[id], x, rank, {64});
  const auto rows = static_cast<int>(x.lines);
  params.edge_rows[id] = rows % side.rows;
  const auto set = [&](hopper::TensorMap& map, int lines) {
    return side.gated ? encode_gated(map, x, gating, lines) : encode(map, x, rank, {lines});
  };
  if (rows >= side.rows) set(params.maps[id], side.rows);
  if (rows % side.rows > 0) set(params.edge_maps[id], rows % side.rows);
}

}  // namespace gemmsmith::cuda
