// The kernels of a convolution's products.
#include <algorithm>
#include <utility>

#include "core/validate.h"
#include "plan/hopper/plan.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::hopper {
namespace {

// The widest tile that cuts `n` into equal parts.
int tile_width(std::int64_t n, Type type, int multiple) {
  const int most = type == f32 ? 112 : type == tf32 ? 256 : 192;
  return static_cast<int>(round_up(ceil_div(n, ceil_div(n, most)), multiple));
}

// Lower tiles occupy more multiprocessors, and the weights' gradient then has fewer partial sums.
Tile tile_of(const Product& product, int sms) {
  const Matmul& p = product.problem;
  const int n = tile_width(p.n, p.a.type, std::max(4 * product.d.granule, 8));
  const bool low = !is_single(p) || 2 * ceil_div(p.m.max, 128) * ceil_div(p.n, n) <= sms;
  return {low ? 64 : 128, p.b.layout.transposed ? round_up(n, 64) : n, chunk_elements(p)};
}

}  // namespace

PatchStyle Family::patch_style() const {
  return {.tile = [sms = card.sms](const Product& product) { return tile_of(product, sms); },
          .interleaves = true};
}

// The kernel's own planning knows dense problems, so it is shown one that needs the same means.
KernelSpec Family::patch_spec(const Product& product) {
  Matmul problem = product.problem;
  problem.m = kMaxSize / 1024;
  problem.n = 1024;
  // A patch may be too short for limbs.
  problem.k = problem.a.type == f32 ? 128 : 1024;
  problem.d = {format_of(f32)};
  problem.bias.present = false;
  // Narrow copies wait in L1, which has only what shared memory leaves.
  constexpr int kRingBytes = 162 << 10;
  const Tile tile = product.tile;
  const Choice choice{
      .tile = tile, .stages = kRingBytes / ((tile.m + tile.n) * kLineBytes), .tma = false};
  Refusal refusal;
  auto spec = make_spec(problem, {}, choice, refusal);
  if (!spec) fail(Status::unsupported, "{}", refusal.reason);
  if (is_single(problem)) spec->b.load = Load::host_map;
  return std::move(*spec);
}

}  // namespace gemmsmith::hopper
