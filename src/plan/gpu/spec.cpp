#include "plan/gpu/spec.h"

#include <algorithm>
#include <numeric>

#include "util/math.h"
#include "core/types.h"

namespace gemmsmith::gpu {
namespace {

// The most rows of a tile that are sure to share a block scale. Gates and ups count apart.
int scale_span(const Problem& p, const Side& side) {
  if (!side.gated || side.scale_rows == 1) return std::gcd(side.rows, side.scale_rows);
  if (p.gating == Gating::interleaved) return std::gcd(side.rows / 2, side.scale_rows / 2);
  const auto span = std::gcd<std::int64_t>(std::gcd(side.rows / 2, side.scale_rows), p.n / 2);
  return p.form != Form::groups && span >= 8 ? static_cast<int>(span) : 1;
}

}  // namespace

Side side_of(const Problem& p, Role role, int rows) {
  const bool is_a = role == Role::a;
  Side side{.rows = rows,
            .transposed = (is_a ? p.a_layout : p.b_layout).transposed,
            .gated = !is_a && is_gated(p)};
  if (is_block(p.scaling)) {
    side.scale_rows = !is_a && p.scaling == Scaling::block ? kScaleBlock : 1;
    side.scale_span = scale_span(p, side);
    side.scale_transposed =
        p.form == Form::groups && (is_a ? p.scale_a_layout : p.scale_b_layout).transposed;
  }
  return side;
}

std::int64_t leading_stride(const Operand& x, const Strides& strides) {
  return x.layout->transposed ? strides.column : strides.row;
}

int row_alignment(const Problem& p, Role role) {
  Sizes sizes = largest_sizes(p);
  if (p.m.min != p.m.max || p.gather) sizes.a_rows = round_up(sizes.a_rows, 16);
  const Operand x = operand(p, role, sizes);
  const Strides strides = x.strides(p.inner_batch);
  const std::int64_t batch = p.batch.max > 1 ? strides.batch : 0;
  const std::int64_t all = x.empty() ? 1 : leading_stride(x, strides) | batch | strides.inner;
  return static_cast<int>(std::gcd(all * size_of(x.type), 16));
}

std::vector<EpilogueInput> inputs_of(const Problem& p) {
  std::vector<EpilogueInput> inputs;
  const auto scale = [&](TensorId id, Granularity granularity, Extent along) {
    if (granularity == Granularity::tensor) inputs.push_back({id, f32, Extent::scalar});
    if (granularity == Granularity::row) inputs.push_back({id, f32, along});
  };
  scale(kScaleA, granularity_a(p.scaling), Extent::m);
  scale(kScaleB, granularity_b(p.scaling), Extent::n);
  for (const Role role : epilogue_roles(p)) {
    const Extent extent = role == Role::c ? Extent::matrix
                          : role == Role::bias
                              ? Extent::n
                              : p.operands[named_index(role)].extent.value_or(Extent::scalar);
    inputs.push_back({TensorId(role), operand(p, role, {}).type, extent});
  }
  return inputs;
}

// Small matrices come in great numbers, so each instruction spent on finding one counts.
Tile fixed_sizes(const Problem& p) {
  constexpr int kSmall = 256;
  const bool batch = p.form == Form::strided || p.form == Form::pointers;
  if (!batch || std::max({p.m.max, p.n, p.k}) > kSmall) return {};
  return {p.m.min == p.m.max ? static_cast<int>(p.m.max) : 0, static_cast<int>(p.n),
          static_cast<int>(p.k)};
}

std::int64_t Tiling::even_band(std::int64_t down) const {
  return ceil_div(down, ceil_div(down, band));
}

std::int64_t Tiling::most_tiles(const Problem& p, std::int64_t rows, std::int64_t batch) const {
  const std::int64_t down = ceil_div(rows, m), across = ceil_div(p.n, n);
  return across * (p.form == Form::experts ? std::min(down + batch - 1, rows)
                                           : down * batch * p.inner_batch);
}

}  // namespace gemmsmith::gpu
