#include "gpu/arguments.h"

#include <bit>
#include <cstddef>

#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

static_assert(sizeof(Group) == sizeof(GroupRecord) &&
              offsetof(Group, a) == offsetof(GroupRecord, data) &&
              offsetof(Group, a_stride) == offsetof(GroupRecord, stride));
static_assert(Role(kNamed) == Role::named && std::size(Params{}.tensors) == kNamed + kMaxOperands);

Tensor tensor(const View& view) {
  const Strides& s = view.strides;
  return {view.data, s.row, s.column, s.batch, s.inner};
}

}  // namespace

Divisor divisor(std::int64_t value) {
  const auto d = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<unsigned>(std::bit_width(d - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - d;
  return {static_cast<int>(value), static_cast<unsigned>((excess << 32) / d + 1), shift};
}

void set_operands(Params& params, const Matmul& p, const Call& call) {
  params.m = static_cast<int>(call.m);
  params.n = static_cast<int>(p.n);
  params.k = static_cast<int>(p.k);
  params.products = static_cast<int>(call.batch * p.inner_batch);
  params.alpha = p.alpha;
  params.beta = p.beta;
  for (int id = 0; id < kNamed + std::ssize(p.operands); ++id) {
    params.tensors[id] = tensor(call.view(Role(id)));
  }
  params.groups = reinterpret_cast<const GroupRecord*>(call.groups);
  params.rows = call.rows;
  params.gather = call.gather;
  params.scatter = call.scatter;
  params.gather_rows = static_cast<int>(call.sizes.a_rows);
  params.scatter_rows = static_cast<int>(call.sizes.d_rows);
}

void set_tile_order(Params& params, const Tiling& tiling, std::int64_t inner_batch) {
  const std::int64_t down = ceil_div<std::int64_t>(params.m, tiling.m);
  const std::int64_t across = ceil_div<std::int64_t>(params.n, tiling.n);
  const std::int64_t band = tiling.even_band(down);
  params.tiles_m = static_cast<int>(down);
  params.tiles_n = static_cast<int>(across);
  params.product_tiles = divisor(down * across);
  params.band_tiles = divisor(band * across);
  params.band = divisor(band);
  params.recut_band = divisor(band + 1);
  params.last_band = divisor((down - 1) % band + 1);
  params.inner_batch = divisor(inner_batch);
}

}  // namespace gemmsmith::gpu
