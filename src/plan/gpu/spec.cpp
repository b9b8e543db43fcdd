#include "plan/gpu/spec.h"

#include <numeric>

#include "core/matmul.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

// The most rows of a tile that are sure to share a block scale. Gates and ups count apart.
int scale_span(const Matmul& p, const Side& side) {
  if (!side.gated || side.scale_rows == 1) return std::gcd(side.rows, side.scale_rows);
  if (p.gating == Gating::interleaved) return std::gcd(side.rows / 2, side.scale_rows / 2);
  const auto span = std::gcd<std::int64_t>(std::gcd(side.rows / 2, side.scale_rows), p.n / 2);
  return p.addressing != Addressing::records && span >= 8 ? static_cast<int>(span) : 1;
}

}  // namespace

Side side_of(const Matmul& p, Role role, int rows) {
  const bool is_a = role == Role::a;
  const Matrix& x = is_a ? p.a : p.b;
  Side side{.rows = rows,
            .format = static_cast<const Format&>(x),
            .boxes = ceil_div(x.bytes(chunk_elements(p)), kLineBytes),
            .transposed = x.layout.transposed,
            .gated = !is_a && is_gated(p)};
  if (x.scales.are_blocks()) {
    side.scale_rows = x.scales.rows;
    side.scale_span = scale_span(p, side);
    side.scale_transposed = p.addressing == Addressing::records && x.scale_layout.transposed;
  }
  return side;
}

std::int64_t leading_stride(const Operand& x, const Strides& strides) {
  return x.layout->transposed ? strides.column : strides.row;
}

int row_alignment(const Matmul& p, Role role) {
  Sizes sizes = largest_sizes(p);
  if (p.m.min != p.m.max || p.gather) sizes.a_rows = round_up(sizes.a_rows, 16);
  const Operand x = operand(p, role, sizes);
  const Strides strides = x.strides(p.inner_batch);
  const std::int64_t batch = p.batch.max > 1 ? strides.batch : 0;
  const std::int64_t all = x.empty() ? 1 : leading_stride(x, strides) | batch | strides.inner;
  return static_cast<int>(std::gcd(all * size_of(x.type), 16));
}

std::vector<EpilogueInput> inputs_of(const Matmul& p) {
  std::vector<EpilogueInput> inputs;
  const auto scale = [&](TensorId id, const Scales& x, Extent along) {
    if (!x.present || x.are_blocks()) return;
    inputs.push_back({id, x.type, x.are_one() ? Extent::scalar : along});
  };
  scale(kScaleA, p.a.scales, Extent::m);
  scale(kScaleB, p.b.scales, Extent::n);
  for (const Role role : epilogue_roles(p)) {
    const Input& x = role == Role::c      ? p.c
                     : role == Role::bias ? p.bias
                                          : p.operands[named_index(role)];
    inputs.push_back({TensorId(role), x.type, x.extent});
  }
  return inputs;
}

// Small matrices come in great numbers, so each instruction spent on finding one counts.
Tile fixed_sizes(const Matmul& p) {
  constexpr int kSmall = 256;
  const bool batch = !is_single(p) && !is_ragged(p);
  if (!batch || std::max({p.m.max, p.n, p.k}) > kSmall) return {};
  return {p.m.min == p.m.max ? static_cast<int>(p.m.max) : 0, static_cast<int>(p.n),
          static_cast<int>(p.k)};
}

std::int64_t Tiling::even_band(std::int64_t down) const {
  return ceil_div(down, ceil_div(down, band));
}

std::int64_t Tiling::most_tiles(const Matmul& p, std::int64_t rows, std::int64_t batch) const {
  const std::int64_t down = ceil_div(rows, m), across = ceil_div(p.n, n);
  return across * (p.ragged == Ragged::m_runs ? std::min(down + batch - 1, rows)
                                              : down * batch * p.inner_batch);
}

}  // namespace gemmsmith::gpu
