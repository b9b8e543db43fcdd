#include "plan/mma/spec.h"

#include <algorithm>
#include <numeric>

#include "plan/mma/resources.h"

namespace gemmsmith::mma {
namespace {

constexpr int kMaxTileSide = 256, kMaxChunks = 16;

// A transposing loader's stores meet in the same banks, the more the longer its run is.
int transposing_run(int granule) { return std::min(64 / granule, 16); }

Side matrix_side(const Matmul& p, const Choice& c, Role role) {
  const int size = p.a.bytes(1);
  Side side{side_of(p, role, role == Role::a ? c.tile.m : c.tile.n)};
  if (role == Role::b && p.packing) return side;
  const bool unknown = c.generic || has_own_addresses(p);
  side.checked = unknown || side.transposed;
  if (!unknown) side.granule = row_alignment(p, role);
  if (side.transposed) {
    // Gates, and an expert's tokens, start where they please.
    const bool scattered = side.gated || (role == Role::a && p.ragged == Ragged::m_runs);
    side.granule = scattered ? size : std::gcd(side.granule, side.rows * size);
    side.run = transposing_run(side.granule);
  } else if (!unknown) {
    side.granule = static_cast<int>(std::gcd(side.granule, p.k * size));
  }
  return side;
}

void see_through_view(Side& side, const PatchView& view, int size) {
  side.granule = view.granule * size;
  side.run = std::min(view.run_threads, side.transposed ? transposing_run(side.granule) : 32);
  side.checked = false;
}

void read_patches(KernelSpec& s, const Product& product) {
  const Matmul& p = product.problem;
  const int size = p.a.bytes(1);
  see_through_view(s.a, product.a, size);
  if (is_single(p)) {
    s.b.granule = static_cast<int>(std::gcd(16, p.k * size));
  } else {
    see_through_view(s.b, product.b, size);
  }
  constexpr int kShort = 16;
  s.stores_along_rows =
      product.d.columns.run() < kShort && product.d.rows.fastest().stride < kShort;
  s.fixed = {};
  s.reads_patches = true;
}

bool choice_is_legal(const Architecture& gpu, const Matmul& p, const Options& options,
                     const Choice& c, Rules& rules) {
  const auto [m, n, k] = c.tile;
  const int run = writes_scales(p) ? kScaleBlock * (is_gated(p) ? 2 : 1) : kAtomN;
  const int chunk = chunk_elements(p);
  return rules.require(c.persistent || options.max_sms == 0,
                       "persistent is off, but only a persistent kernel can keep to max_sms {}. "
                       "Turn it on.",
                       options.max_sms) &&
         rules.require(c.split_k == 1 || !options.batch_invariant,
                       "split_k is {}, but batch_invariant needs one order of K for every M. Use "
                       "split_k 1.",
                       c.split_k) &&
         rules.require(c.split_k <= kMaxWarps,
                       "split_k is {}, but on {} it divides a block's {} warps. Lower it.",
                       c.split_k, gpu.name, kMaxWarps) &&
         rules.require(m % atom_m(gpu) == 0 && n % run == 0 && std::max(m, n) <= kMaxTileSide,
                       "tile is {}x{}x{}, but on {} this problem needs an M that is a multiple of "
                       "{} and an N that is one of {}, up to {}.",
                       m, n, k, gpu.name, atom_m(gpu), run, kMaxTileSide) &&
         rules.require(k % (chunk * c.split_k) == 0 && k <= kMaxChunks * chunk,
                       "tile is {}x{}x{}, but for {} with split_k {} its K must be a multiple of "
                       "{}, up to {}.",
                       m, n, k, name(p.a.type), c.split_k, chunk * c.split_k, kMaxChunks * chunk) &&
         rules.require(c.stages <= max_stages(gpu),
                       "stages is {}, but {} uses at most {}. Lower it.", c.stages, gpu.name,
                       max_stages(gpu));
}

KernelSpec divide_work(const Architecture& gpu, const Matmul& p, const Choice& c) {
  // Only NVIDIA's FP8 instruction keeps fewer bits than FP32 has.
  const bool truncates = is_fp8(p.b.type) && gpu.fp8 == Fp8::ocp && !gpu.is_amd();
  // About this many rows of A stay in L2 while B streams past them. An XCD has a smaller one.
  const int band_rows = gpu.is_amd() ? 512 : 2048;
  // NVFP4's scales multiply its weights, which is exact, since its groups are less than a slice.
  const int groups = !p.packing             ? (is_block_scaled(p) ? 1 : 0)
                     : is_nvfp4(*p.packing) ? 0
                                            : PackedForm(*p.packing).groups;
  return {.architecture = &gpu,
          .choice = c,
          .a = matrix_side(p, c, Role::a),
          .b = matrix_side(p, c, Role::b),
          .fixed = c.generic ? Tile{} : fixed_sizes(p),
          .chunks = c.tile.k / chunk_elements(p),
          .groups = groups,
          .promotes = groups > 0 || is_block_scaled(p) || (truncates && !p.fast_accum),
          .band = band_rows / c.tile.m};
}

// The first step waits for all early weights, so some of the ring is left for later.
int early_steps(const Matmul& p, const KernelSpec& s) {
  constexpr int kEarlyBytes = 64 << 10;
  if (!s.architecture->launches_early() || !s.runs_ahead || s.b.transposed) return 0;
  if (is_ragged(p) || has_own_addresses(p)) return 0;
  return std::clamp(kEarlyBytes / (s.b.rows * s.chunks * kLineBytes), 1, s.choice.stages - 1);
}

}  // namespace

Schedule KernelSpec::schedule() const {
  return {.tile = choice.tile,
          .stages = choice.stages,
          .cluster = 1,
          .split_k = choice.split_k,
          .tma = false,
          .persistent = choice.persistent,
          .swap = true,
          .device_maps = false};
}

std::optional<KernelSpec> make_spec(const Architecture& gpu, const Matmul& problem,
                                    const Options& options, const Choice& choice, Refusal& closest,
                                    const Product* product) {
  Rules rules(closest);
  if (!choice_is_legal(gpu, problem, options, choice, rules)) return std::nullopt;
  KernelSpec s = divide_work(gpu, problem, choice);
  if (product != nullptr) read_patches(s, *product);

  const auto [m, n, k] = choice.tile;
  lay_out_shared(problem, s);
  if (!rules.require(s.shared_bytes <= gpu.shared_bytes,
                     "tile {}x{}x{} with {} stages and split_k {} needs {} B of shared memory; {} "
                     "has {}. Lower one of them.",
                     m, n, k, s.choice.stages, choice.split_k, fmt::group_digits(s.shared_bytes),
                     gpu.name, fmt::group_digits(gpu.shared_bytes))) {
    return std::nullopt;
  }
  assign_warps(problem, s);
  if (!rules.require(s.registers <= kMaxRegisters,
                     "tile {}x{}x{} needs about {} registers a thread; {} has {} for it. Use a "
                     "smaller tile.",
                     m, n, k, s.registers, gpu.name, kMaxRegisters)) {
    return std::nullopt;
  }
  if (product == nullptr) s.early_steps = early_steps(problem, s);
  return s;
}

}  // namespace gemmsmith::mma
