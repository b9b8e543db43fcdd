#include "plan/cpu/planner.h"

#include <algorithm>

#include "core/matmul.h"
#include "plan/cpu/cost.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::cpu {
namespace {

constexpr std::int64_t kMaxScratchBytes = std::int64_t{1} << 28;
constexpr int kMaxThreads = 1024;
// Streaming that still wins at this many rows wins at any number, as when N is 1.
constexpr std::int64_t kManyRows = 96;

// Cuts K into equal parts of at most `most`, so that the last is not a sliver.
int even_depth(const Matmul& p, int most) {
  const std::int64_t k = std::max<std::int64_t>(p.k, 1);
  const int multiple = has_chunks(p) ? kScaleBlock : std::min(most, 32);
  return static_cast<int>(round_up(ceil_div(k, ceil_div(k, most)), multiple));
}

// The depth decides a result's bits, so M has no say in it.
Tile default_tile(const Matmul& p, const Isa& isa, Path path) {
  const int deepest = deepest_default(p, isa, path);
  if (path == Path::packed) return {kTallestDefault, 1024, even_depth(p, deepest)};
  if (!p.b.layout.transposed) return {48, 1024, even_depth(p, deepest)};
  // Few rows of a transposed B at a time, so that each is a long run for the prefetcher.
  const bool cached = p.n * p.k <= 256 * 256;
  const int few = word_of(p, isa) == Word::four_int8 ? 32 : 16;
  return {48, 4096, even_depth(p, cached ? deepest : few)};
}

KernelSpec checked_spec(const Matmul& p, const Machine& machine, Path path, Tile tile) {
  if (has_chunks(p) && tile.k % kScaleBlock != 0 && tile.k < p.k) {
    fail(Status::unsupported,
         "tile {}x{}x{} cuts the blocks of the scales. Make its K a multiple of {}.", tile.m,
         tile.n, tile.k, kScaleBlock);
  }
  if (const int rows = inseparable_rows(p); tile.n % rows != 0 && tile.n < p.n) {
    fail(Status::unsupported, "tile {}x{}x{} cuts {}. Make its N a multiple of {}.", tile.m, tile.n,
         tile.k, writes_scales(p) ? "the blocks of D's scales" : "a gated pair", rows);
  }
  KernelSpec spec = make_spec(p, machine, path, tile);
  if (spec.scratch.bytes > kMaxScratchBytes) {
    fail(Status::unsupported,
         "tile {}x{}x{} needs {} B of memory for each thread; the limit is {}. Use a smaller tile.",
         tile.m, tile.n, tile.k, spec.scratch.bytes, kMaxScratchBytes);
  }
  return spec;
}

// The paths sum in different orders, so batch invariance keeps to one.
std::vector<Path> allowed_paths(const Options& options) {
  if (const auto swap = options.schedule.swap) return {*swap ? Path::streamed : Path::packed};
  if (options.batch_invariant) return {Path::packed};
  return {Path::streamed, Path::packed};
}

// The rows that one product can have.
Range product_rows(const Matmul& p) {
  const bool ragged = is_ragged(p);
  return ragged ? up_to(p.m.max) : p.m;
}

std::int64_t most_streamed_rows(const KernelSpec& streamed, const KernelSpec& packed) {
  const std::int64_t largest = streamed.problem.m.max;
  for (std::int64_t m = 1; m <= std::min(largest, kManyRows); ++m) {
    if (estimate_us(streamed, m) > estimate_us(packed, m)) return m - 1;
  }
  return largest;
}

std::string reason(const KernelSpec& spec, const Options& options) {
  const int rows = std::min(spec.tile.m, kStripRows);
  std::string text = fmt::format(
      "{}, and keeps {}x{} sums in {} registers; bound by {}.",
      spec.path == Path::streamed ? "Streams B where it lies"
                                  : fmt::format("Packs {} rows of B at a time for L2", spec.span),
      rows, spec.takes_dots() ? spec.dot_columns(rows) : spec.panel_width(), spec.isa.name,
      spec.path == Path::streamed ? "reading and converting B" : "the multipliers");
  if (spec.a_in_place) text += " A is not copied.";
  if (spec.d_in_place) text += " Sums go straight to D.";
  if (spec.problem.a.type == tf32) text += " tf32 is multiplied as f32.";
  if (spec.problem.fast_accum) text += " fast_accum has no effect: sums are FP32.";
  if (options.static_weights) text += " static_weights has no effect: launches do not overlap.";
  return text;
}

}  // namespace

void refuse_gpu_fields(const Options& options) {
  const auto refuse = [](std::string_view field, auto value, std::string_view why) {
    fail(Status::unsupported, "{} is {}, but {}. Leave it unset for target cpu.", field, value,
         why);
  };
  const Schedule& s = options.schedule;
  if (s.stages > 1) refuse("stages", *s.stages, "a CPU has no pipeline in shared memory");
  if (s.cluster > 1) refuse("cluster", *s.cluster, "a CPU has no clusters");
  if (s.cluster_axis) {
    refuse("cluster_axis", s.cluster_axis == Axis::m ? "m" : "n", "a CPU has no clusters");
  }
  if (s.split_k > 1) refuse("split_k", *s.split_k, "on a CPU one thread sums the whole of K");
  if (s.tma == true) refuse("tma", true, "a CPU has no Tensor Memory Accelerator");
  if (s.device_maps == true) refuse("device_maps", true, "a CPU has no tensor maps");
  if (s.persistent == false) refuse("persistent", false, "a CPU's threads always loop over blocks");
  if (options.max_sms != 0) {
    fail(Status::unsupported,
         "max_sms is {}, but a CPU has no multiprocessors. Leave it 0, and set max_threads.",
         options.max_sms);
  }
}

std::vector<PlannedKernel> plan(const Matmul& problem, const Options& options,
                                const Machine& machine) {
  refuse_gpu_fields(options);
  const Range rows = product_rows(problem);
  std::vector<PlannedKernel> kernels;
  for (const Path path : allowed_paths(options)) {
    const Tile tile = options.schedule.tile.value_or(default_tile(problem, machine.isa, path));
    kernels.push_back({checked_spec(problem, machine, path, tile), rows});
  }
  if (kernels.size() == 1) return kernels;

  const std::int64_t border = most_streamed_rows(kernels[0].spec, kernels[1].spec);
  if (border >= rows.max) return {kernels[0]};
  if (border < std::max<std::int64_t>(rows.min, 1)) return {kernels[1]};
  kernels[0].rows.max = border;
  kernels[1].rows.min = border + 1;
  return kernels;
}

std::vector<PlannedKernel> candidates(const Matmul& problem, const Options& options,
                                      const Machine& machine) {
  const Range rows = problem.m.max;
  std::vector<PlannedKernel> kernels{{plan(problem, options, machine).back().spec, rows}};
  const auto offer = [&](Path path, Tile tile) {
    const KernelSpec spec = checked_spec(problem, machine, path, tile);
    const auto same = [&](const auto& x) {
      return x.spec.path == path && x.spec.tile == spec.tile;
    };
    if (std::ranges::none_of(kernels, same)) kernels.push_back({spec, rows});
  };
  for (const Path path : allowed_paths(options)) {
    const Tile tile = options.schedule.tile.value_or(default_tile(problem, machine.isa, path));
    offer(path, tile);
    if (options.schedule.tile) continue;
    offer(path, {tile.m / 2, tile.n / 2, tile.k});
    offer(path, {tile.m, tile.n * 2, tile.k});
    if (options.batch_invariant) continue;
    offer(path, {tile.m, tile.n, even_depth(problem, tile.k / 2)});
    offer(path, {tile.m, tile.n, even_depth(problem, tile.k * 2)});
  }
  std::ranges::stable_sort(kernels.begin() + 1, kernels.end(), {},
                           [&](const auto& x) { return estimate_us(x.spec, rows.max); });
  return kernels;
}

int thread_limit(const Options& options, const Machine& machine) {
  return std::min(options.max_threads != 0 ? options.max_threads : machine.cores, kMaxThreads);
}

Kernel describe(const PlannedKernel& kernel, const Options& options, const Machine& machine) {
  const KernelSpec& spec = kernel.spec;
  const Matmul& p = spec.problem;
  // Experts share the rows out among themselves.
  const std::int64_t products = std::max<std::int64_t>(p.batch.max * p.inner_batch, 1);
  const std::int64_t m =
      p.ragged == Ragged::m_runs ? ceil_div(kernel.rows.max, products) : kernel.rows.max;
  const double serial_us = estimate_us(spec, m) * static_cast<double>(products);
  const int threads = useful_threads(serial_us, thread_limit(options, machine));
  return {.schedule = {.tile = options.schedule.tile.value_or(spec.tile),
                       .swap = spec.path == Path::streamed},
          .serves = {kernel.rows},
          .threads = threads,
          .registers = spec.registers(),
          .shared_bytes = static_cast<int>(spec.scratch.bytes),
          .estimated_us = serial_us / threads,
          .reason = reason(spec, options)};
}

}  // namespace gemmsmith::cpu
