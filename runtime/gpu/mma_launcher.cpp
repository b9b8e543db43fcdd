#include "gpu/mma_launcher.h"

#include <algorithm>
#include <utility>

#include "gpu/arguments.h"
#include "util/math.h"

namespace gemmsmith::gpu {

MmaLauncher::MmaLauncher(Matmul problem, const Options& options, mma::Plan plan, Modules modules)
    : problem_(std::move(problem)),
      options_(options),
      plan_(std::move(plan)),
      modules_(std::move(modules)) {}

// A stride that is never taken may be anything.
bool MmaLauncher::suits(const mma::Side& side, const View& view, std::int64_t rows,
                        std::int64_t batch) const {
  const Strides& s = view.strides;
  const std::int64_t size = problem_.a.bytes(1), row = rows > 1 ? s.row : 0;
  const std::int64_t strides = row | (batch > 1 ? s.batch : 0) | s.inner;
  return !side.assumes_alignment() ||
         (is_aligned(view.data, side.granule) && strides * size % side.granule == 0 &&
          row * size <= kMostStrideBytes);
}

int MmaLauncher::most_blocks(int kernel) const {
  const mma::KernelSpec& spec = plan_.kernels[kernel];
  if (!spec.choice.persistent) return spec.architecture->is_amd() ? kMaxHipBlocks : kMaxBlocks;
  const int resident = modules_[kernel]->resident_clusters();
  return options_.max_sms > 0 ? std::min(resident, options_.max_sms) : resident;
}

void MmaLauncher::launch(const Call& call, Stream stream) const {
  int kernel = plan_.kernel_for(call.expected_m);
  if (!suits(plan_.kernels[kernel].a, call.a, call.sizes.a_rows, call.batch) ||
      !suits(plan_.kernels[kernel].b, call.b, problem_.n, call.batch)) {
    kernel = plan_.generic.value_or(kernel);
  }
  const mma::KernelSpec& spec = plan_.kernels[kernel];

  Params params{};
  set_operands(params, problem_, call);
  set_tile_order(params, spec.tiling(), problem_.inner_batch);
  params.tiles = static_cast<int>(spec.tiling().most_tiles(problem_, call.m, call.batch));
  params.early_steps = options_.static_weights && options_.dependent_launch ? spec.early_steps : 0;
  params.release_dependents = releases_dependents(options_);
  modules_[kernel]->launch(std::min(params.tiles, most_blocks(kernel)), &params, stream,
                           options_.dependent_launch);
}

void MmaLauncher::read(void* host, const void* device, std::size_t bytes, Stream stream) const {
  modules_.front()->read(host, device, bytes, stream);
}

void MmaLauncher::launch_product(const ProductLaunch& launch) {
  launch.module.launch(launch.blocks, &launch.params, launch.stream, launch.dependent);
}

}  // namespace gemmsmith::gpu
