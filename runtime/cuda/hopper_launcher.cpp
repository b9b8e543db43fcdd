#include "cuda/hopper_launcher.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "core/fail.h"
#include "core/math.h"
#include "core/types.h"
#include "cuda/hopper_params.h"
#include "plan/hopper/grid.h"

namespace gemmsmith::cuda {
namespace {

using hopper::KernelSpec;
using hopper::Params;

static_assert(sizeof(Group) == sizeof(hopper::GroupRecord) &&
              offsetof(Group, a) == offsetof(hopper::GroupRecord, data) &&
              offsetof(Group, a_stride) == offsetof(hopper::GroupRecord, stride));
static_assert(Role(hopper::kNamed) == Role::named &&
              std::size(Params{}.tensors) == hopper::kNamed + kMaxOperands &&
              std::size(Params{}.input_maps) == hopper::kMostStagedInputs);

/// The device writes a map only to an address that is a multiple of its size.
constexpr std::size_t kMapBytes = sizeof(hopper::TensorMap);

hopper::Tensor tensor(const View& view) {
  const Strides& s = view.strides;
  return {view.data, s.row, s.column, s.batch, s.inner};
}

void set_operands(Params& params, const Problem& p, const Call& call) {
  params.m = static_cast<int>(call.m);
  params.n = static_cast<int>(p.n);
  params.k = static_cast<int>(p.k);
  params.products = static_cast<int>(call.batch * p.inner_batch);
  params.alpha = p.alpha;
  params.beta = p.beta;
  for (int id = 0; id < hopper::kNamed + std::ssize(p.operands); ++id) {
    params.tensors[id] = tensor(call.view(Role(id)));
  }
  params.groups = reinterpret_cast<const hopper::GroupRecord*>(call.groups);
  params.rows = call.rows;
  params.gather = call.gather;
  params.scatter = call.scatter;
  params.gather_rows = static_cast<int>(call.sizes.a_rows);
  params.scatter_rows = static_cast<int>(call.sizes.d_rows);
  auto* workspace = static_cast<std::byte*>(call.workspace);
  params.workspace = reinterpret_cast<hopper::TensorMap*>(
      workspace + -reinterpret_cast<std::uintptr_t>(workspace) % kMapBytes);
}

// D, or a matrix of its shape.
Stored stored_like_d(const Problem& p, const Call& call, Role role, Type type) {
  return stored(call.view(role), type, false, call.m, d_columns(p, p.n), p.inner_batch, call.batch);
}

bool suits(const KernelSpec& spec, const Problem& p, const Call& call, const Stored& a,
           const Stored& b) {
  return (!spec.a.assumes_alignment() || a.addressable()) &&
         (!spec.b.assumes_alignment() || b.addressable()) &&
         std::ranges::all_of(spec.inputs, [&](const hopper::EpilogueInput& x) {
           return !x.first_box || stored_like_d(p, call, Role(x.id), x.type).addressable();
         });
}

}  // namespace

HopperLauncher::HopperLauncher(const Problem& problem, const Options& options, hopper::Plan plan,
                               std::vector<std::shared_ptr<const Module>> modules)
    : problem_(problem), options_(options), plan_(std::move(plan)), modules_(std::move(modules)) {
  for (int i = 0; i < std::ssize(plan_.kernels); ++i) {
    const KernelSpec& spec = plan_.kernels[i];
    const std::size_t maps = most_clusters(i) * spec.cluster_blocks() * spec.map_slots * 2;
    if (maps > 0) workspace_bytes_ = std::max(workspace_bytes_, (maps + 1) * kMapBytes);
  }
}

std::int64_t HopperLauncher::most_clusters(int kernel) const {
  const KernelSpec& spec = plan_.kernels[kernel];
  if (!spec.choice.persistent)
    return most_tiles(problem_, spec, problem_.m.max, problem_.batch.max);
  const int resident = modules_[kernel]->resident_clusters();
  return options_.max_sms > 0 ? std::min(resident, options_.max_sms / spec.cluster_blocks())
                              : resident;
}

void HopperLauncher::set_tiles(Params& params, const Call& call, const KernelSpec& spec) const {
  set_tile_order(params, spec, problem_.inner_batch);
  params.tiles = static_cast<int>(most_tiles(problem_, spec, call.m, call.batch));

  // Weights that are read once should not push anything out of L2.
  const std::int64_t rows =
      problem_.form == Form::experts ? 2 * call.m / call.batch : call.expected_m;
  const bool once = !is_batch(problem_) && rows <= spec.span_m();
  params.b_policy = once ? hopper::kEvictFirst : hopper::kEvictNormal;
}

void HopperLauncher::set_maps(Params& params, const Call& call, const KernelSpec& spec,
                              const Stored& a, const Stored& b) const {
  const int rank = problem_.form == Form::dense ? 2 : 4;
  set_input_maps(params, hopper::kA, spec.a, a, rank);
  set_input_maps(params, hopper::kB, spec.b, b, rank, problem_.gating);
  for (hopper::TensorMap* map = params.input_maps; const hopper::EpilogueInput& x : spec.inputs) {
    if (x.first_box)
      encode(*map++, stored_like_d(problem_, call, Role(x.id), x.type), rank, {spec.a.rows});
  }
  if (spec.tma_store) {
    const Stored d = stored_like_d(problem_, call, Role::d, problem_.d.value_or(problem_.a));
    // A row that ends inside 16 bytes is left to threads, which cannot touch its padding.
    params.d_mapped = d.addressable() && d.length % 8 == 0;
    if (!params.d_mapped) return;
    const int rows = spec.a.rows, columns = spec.columns();
    if (std::min(rows, columns) >= 64) encode(params.patch_map, d, rank, {64});
    const Box rim{(rows - 1) % 64 + 1, ((columns - 1) % 64 + 1) * d.element_bytes};
    if ((rows | columns) % 64 != 0) encode(params.rim_map, d, rank, rim);
  }
}

void HopperLauncher::launch(const Call& call, Stream stream) const {
  const Problem& p = problem_;
  if (workspace_bytes_ > 0 && call.workspace == nullptr) {
    reject(
        "workspace is null, but the kernels build tensor maps in it. Pass {} bytes of device "
        "memory.",
        workspace_bytes_);
  }
  const Stored a =
      stored(call.a, p.a, p.a_layout.transposed, call.sizes.a_rows, p.k, p.inner_batch, call.batch);
  const Stored b = stored(call.b, p.a, p.b_layout.transposed, p.n, p.k, p.inner_batch, call.batch);
  int kernel = plan_.kernel_for(call.expected_m);
  if (!suits(plan_.kernels[kernel], p, call, a, b)) kernel = plan_.generic.value_or(kernel);
  const KernelSpec& spec = plan_.kernels[kernel];

  const ContextGuard guard(modules_[kernel]->home());
  Params params{};
  set_operands(params, p, call);
  set_tiles(params, call, spec);
  set_maps(params, call, spec, a, b);
  params.early_steps = options_.static_weights && options_.dependent_launch ? spec.early_steps : 0;
  params.release_dependents = releases_dependents(options_);

  LaunchConfig config = launch_shape(spec);
  config.grid[0] *=
      static_cast<unsigned>(std::min<std::int64_t>(params.tiles, most_clusters(kernel)));
  set_stream(config, stream, options_);
  modules_[kernel]->launch(guard.context(), config, &params);
}

void HopperLauncher::read(void* host, const void* device, std::size_t bytes, Stream stream) const {
  const ContextGuard guard(modules_.front()->home());
  check(driver().copy_to_host(host, device, bytes, stream), "read device memory");
  check(driver().synchronize(stream), "wait for the stream");
}

}  // namespace gemmsmith::cuda
