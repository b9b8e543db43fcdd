#include "cuda/hopper_launcher.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/matmul.h"
#include "cuda/device.h"
#include "gpu/arguments.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::cuda {
namespace {

using hopper::KernelSpec;
using hopper::Params;

static_assert(std::size(Params{}.input_maps) == hopper::kMostStagedInputs);

/// The device writes a map only to an address that is a multiple of its size.
constexpr std::size_t kMapBytes = sizeof(hopper::TensorMap);

void set_input_maps(hopper::Params& params, hopper::TensorId id, const hopper::Side& side,
                    const Stored& x, int rank, Gating gating = Gating::none) {
  if (side.load != hopper::Load::host_map) return;
  if (side.transposed) return encode(params.maps[id], x, rank, {64});
  const auto rows = static_cast<int>(x.lines);
  params.edge_rows[id] = side.in_strips ? side.row_step : rows % side.rows;
  const auto set = [&](hopper::TensorMap& map, int lines) {
    return side.gated ? encode_gated(map, x, gating, lines) : encode(map, x, rank, {lines});
  };
  if (rows >= side.rows || side.in_strips) set(params.maps[id], side.rows);
  if (params.edge_rows[id] > 0) set(params.edge_maps[id], params.edge_rows[id]);
}

void set_workspace(Params& params, const Call& call) {
  auto* workspace = static_cast<std::byte*>(call.workspace);
  params.workspace = reinterpret_cast<hopper::TensorMap*>(
      workspace + -reinterpret_cast<std::uintptr_t>(workspace) % kMapBytes);
}

Stored stored_a(const Matmul& p, const Call& call) {
  return stored(call.a, p.a.type, p.a.layout.transposed, call.sizes.a_rows, p.k, p.inner_batch,
                call.batch);
}

Stored stored_b(const Matmul& p, const Call& call) {
  return stored(call.b, p.b.type, p.b.layout.transposed, p.n, p.k, p.inner_batch, call.batch);
}

// D, or a matrix of its shape.
Stored stored_like_d(const Matmul& p, const Call& call, Role role, Type type) {
  return stored(call.view(role), type, false, call.m, d_columns(p, p.n), p.inner_batch, call.batch);
}

// Those of A's scales that one of the kernel's maps brings.
Stored stored_scales(const Matmul& p, const Call& call, const KernelSpec& spec, int map) {
  Stored x = stored(call.view(Role::scale_a), f32, false, call.m, p.k / kScaleBlock, p.inner_batch,
                    call.batch);
  if (map > 0 && x.lines > 1) {
    x.data =
        static_cast<const std::byte*>(x.data) + x.line_stride - hopper::kOddRowsLag * sizeof(float);
    x.length += hopper::kOddRowsLag;
    --x.lines;
  }
  x.lines = ceil_div(x.lines, spec.scale_maps);
  x.line_stride *= spec.scale_maps;
  return x;
}

// Whether a product is likely to have only one row of tiles.
bool reads_b_once(const Matmul& p, const Call& call, const KernelSpec& spec) {
  return (p.ragged == Ragged::m_runs ? 2 * call.m / call.batch : call.expected_m) <= spec.span_m();
}

// What is read once should not push anything out of L2. But where that is much, results fill L2,
// and then leave it at the worst time.
void set_policies(Params& params, const Matmul& p, const Call& call, const KernelSpec& spec) {
  constexpr std::int64_t kLittle = 12 << 20;
  const bool small_batch =
      is_batch(p) && p.a.bytes(p.k) <= kLittle / params.products / (call.m + p.n);
  const auto policy = [](bool first) { return first ? hopper::kEvictFirst : hopper::kEvictNormal; };
  params.policies[hopper::kA] = policy(small_batch);
  params.policies[hopper::kB] = policy(is_batch(p) ? small_batch : reads_b_once(p, call, spec));
}

bool suits(const KernelSpec& spec, const Matmul& p, const Call& call, const Stored& a,
           const Stored& b) {
  for (int map = 0; map < spec.scale_maps; ++map) {
    if (!stored_scales(p, call, spec, map).addressable()) return false;
  }
  return (!spec.a.assumes_alignment() || a.addressable()) &&
         (!spec.b.assumes_alignment() || b.addressable()) &&
         std::ranges::all_of(spec.inputs, [&](const hopper::EpilogueInput& x) {
           return !x.first_box || stored_like_d(p, call, Role(x.id), x.type).addressable();
         });
}

}  // namespace

HopperLauncher::HopperLauncher(const Matmul& problem, const Options& options, hopper::Plan plan,
                               gpu::Modules modules)
    : problem_(problem), options_(options), plan_(std::move(plan)), modules_(std::move(modules)) {
  for (int i = 0; i < std::ssize(plan_.kernels); ++i) {
    const KernelSpec& spec = plan_.kernels[i];
    if (spec.map_slots == 0) continue;
    const std::size_t maps = most_clusters(i) * spec.cluster_blocks() * spec.map_slots * 2;
    workspace_bytes_ = std::max(workspace_bytes_, (maps + 1) * kMapBytes);
  }
}

std::int64_t HopperLauncher::most_clusters(int kernel) const {
  const KernelSpec& spec = plan_.kernels[kernel];
  if (!spec.choice.persistent)
    return spec.tiling().most_tiles(problem_, problem_.m.max, problem_.batch.max);
  const int resident = modules_[kernel]->resident_clusters();
  return options_.max_sms > 0 ? std::min(resident, options_.max_sms / spec.cluster_blocks())
                              : resident;
}

void HopperLauncher::set_tiles(Params& params, const Call& call, int kernel) const {
  const KernelSpec& spec = plan_.kernels[kernel];
  set_tile_order(params, spec.tiling(), problem_.inner_batch);
  if (is_single(problem_)) {
    params.recut_columns = spec.recut(call.m, problem_.n, most_clusters(kernel)).columns;
  }
  params.tiles = static_cast<int>(spec.tiling().most_tiles(problem_, call.m, call.batch)) +
                 params.recut_columns;
}

void HopperLauncher::set_maps(Params& params, const Call& call, const KernelSpec& spec,
                              const Stored& a, const Stored& b) const {
  const int rank = is_single(problem_) ? 2 : 4;
  if (!spec.makes_a()) set_input_maps(params, hopper::kA, spec.a, a, rank);
  set_input_maps(params, hopper::kB, spec.b, b, rank, problem_.gating);
  for (int map = 0; map < spec.scale_maps; ++map) {
    encode(params.scale_maps[map], stored_scales(problem_, call, spec, map), rank,
           {spec.a.rows / spec.scale_maps, 16, false});
  }
  for (hopper::TensorMap* map = params.input_maps; const hopper::EpilogueInput& x : spec.inputs) {
    if (x.first_box)
      encode(*map++, stored_like_d(problem_, call, Role(x.id), x.type), rank, {spec.a.rows});
  }
  if (spec.tma_store) {
    const Stored d = stored_like_d(problem_, call, Role::d, problem_.d.type);
    // A row that ends inside 16 bytes is left to threads, which cannot touch its padding.
    params.d_mapped = d.addressable() && d.length % 8 == 0 && (!spec.cuts_stores || d.cuttable());
    if (!params.d_mapped) return;
    const int rows = spec.a.rows, columns = spec.columns();
    const int width = spec.subtile_columns(), line_bytes = width * d.element_bytes;
    if (rows >= 64 && columns >= width) encode(params.subtile_map, d, rank, {64, line_bytes});
    const Box rim{(rows - 1) % 64 + 1, ((columns - 1) % width + 1) * d.element_bytes};
    if (rows % 64 != 0 || columns % width != 0) encode(params.rim_map, d, rank, rim);
    if (spec.cuts_stores) encode_cutting(params.cut_map, d, line_bytes);
  }
}

int HopperLauncher::kernel_for(const Call& call, const Stored& a, const Stored& b) const {
  const int kernel = plan_.kernel_for(call.expected_m);
  return suits(plan_.kernels[kernel], problem_, call, a, b) ? kernel
                                                            : plan_.generic.value_or(kernel);
}

void HopperLauncher::launch(const Call& call, Stream stream) const {
  const Stored a = stored_a(problem_, call), b = stored_b(problem_, call);
  Params params{};
  start(params, call, kernel_for(call, a, b), a, b, stream);
}

bool HopperLauncher::reports_progress(const Call& call) const {
  const int kernel = kernel_for(call, stored_a(problem_, call), stored_b(problem_, call));
  return plan_.kernels[kernel].reports_progress && gpu::releases_dependents(options_);
}

bool HopperLauncher::try_launch(const Call& call, const NormParams& makers, Stream stream) const {
  const Stored a = stored_a(problem_, call), b = stored_b(problem_, call);
  if (!suits(plan_.kernels.front(), problem_, call, a, b)) return false;
  Params params{};
  params.makers = makers;
  start(params, call, 0, a, b, stream);
  return true;
}

void HopperLauncher::launch_picked(const Call& call, const NormParams& makers,
                                   const hopper::Picks& picks, Stream stream) const {
  Params params{};
  params.makers = makers;
  params.picks = picks;
  start(params, call, 0, {}, stored_b(problem_, call), stream);
}

void HopperLauncher::start(Params& params, const Call& call, int kernel, const Stored& a,
                           const Stored& b, Stream stream) const {
  const Matmul& p = problem_;
  const KernelSpec& spec = plan_.kernels[kernel];
  const ScopedLaunch scope(*modules_[kernel], stream);
  set_operands(params, p, call);
  set_workspace(params, call);
  set_tiles(params, call, kernel);
  set_policies(params, p, call, spec);
  set_maps(params, call, spec, a, b);
  params.only_a_is_new = call.only_a_is_new && options_.dependent_launch;
  if ((options_.static_weights || call.only_a_is_new) && options_.dependent_launch) {
    params.early_steps = call.follows_a_short_step ? spec.early_steps_in_chain : spec.early_steps;
    params.guesses = call.follows_the_sort && reads_b_once(p, call, spec);
  }
  params.progress = call.progress;
  params.release_dependents = gpu::releases_dependents(options_);

  const std::int64_t clusters = spec.choice.picked
                                    ? call.m * params.picks.clusters.value
                                    : std::min<std::int64_t>(params.tiles, most_clusters(kernel));
  scope.start(clusters, &params, options_.dependent_launch);
}

void HopperLauncher::read(void* host, const void* device, std::size_t bytes, Stream stream) const {
  modules_.front()->read(host, device, bytes, stream);
}

void HopperLauncher::launch_product(const gpu::ProductLaunch& launch) {
  const Matmul& p = launch.product.problem;
  const ScopedLaunch scope(launch.module, launch.stream);
  Params params{};
  static_cast<gpu::Params&>(params) = launch.params;
  std::ranges::fill(params.policies, hopper::kEvictNormal);
  if (is_single(p)) {
    const gpu::Tensor& b = params.tensors[gpu::kB];
    const View weights{b.data, {.row = b.row, .column = 1}};
    set_input_maps(params, gpu::kB, {{.rows = launch.product.tile.n}},
                   stored(weights, p.b.type, false, p.n, p.k, 1, 1), 2);
  }
  scope.start(launch.blocks, &params, launch.dependent);
}

}  // namespace gemmsmith::cuda
