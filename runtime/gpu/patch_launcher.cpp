#include "gpu/patch_launcher.h"

#include <algorithm>
#include <utility>

#include "core/math.h"
#include "gpu/arguments.h"
#include "gpu/chore_params.h"

namespace gemmsmith::gpu {
namespace {

// Launches the kernels of one call, one after another.
class Sequence {
 public:
  Sequence(const LoadedPass& pass, ProductLauncher launch_product, const Options& options, int sms,
           Stream stream)
      : launch_product_(launch_product),
        options_(options),
        sms_(sms),
        stream_(stream),
        next_(pass.modules.begin()) {}

  void product(const Product& product, Params& params) {
    // The tiles of one row of patches run together, and so read it from memory once.
    set_tile_order(params, {product.tile.m, product.tile.n, 1}, 1);
    params.tiles = params.products * params.tiles_m * params.tiles_n;
    params.release_dependents = releases_dependents(options_);
    const Module& module = **next_++;
    const int most = options_.max_sms > 0 ? sms_ : module.resident_clusters();
    launch_product_({product, module, params, std::min(params.tiles, most), stream_,
                     options_.dependent_launch});
  }

  void chore(const void* from, void* to, std::int64_t count, int parts, std::int64_t blocks) {
    ChoreParams params{from, to, static_cast<std::uint64_t>(count), parts,
                       releases_dependents(options_)};
    const int most = options_.max_sms > 0 ? sms_ : 8 * sms_;
    (*next_++)->launch(std::min<std::int64_t>(blocks, most), &params, stream_,
                       options_.dependent_launch);
  }

  void copy(const void* from, void* to, std::int64_t count, int parts) {
    chore(from, to, count, parts, ceil_div(count, kChoreThreads));
  }

 private:
  ProductLauncher launch_product_;
  const Options& options_;
  int sms_;
  Stream stream_;
  Modules::const_iterator next_;
};

class GpuPatchLauncher final : public PatchLauncher {
 public:
  GpuPatchLauncher(const Patches& patches, const Options& options, int sms,
                   std::vector<LoadedPass> passes, std::unique_ptr<Launcher> dense,
                   ProductLauncher launch_product)
      : patches_(patches),
        options_(options),
        sms_(options.max_sms > 0 ? std::min(sms, options.max_sms) : sms),
        passes_(std::move(passes)),
        dense_problem_(as_dense(patches)),
        dense_(std::move(dense)),
        launch_product_(launch_product) {
    for (const LoadedPass& pass : passes_) {
      workspace_bytes_ = std::max<std::size_t>(workspace_bytes_, pass.plan.workspace_bytes);
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const PatchCall& call, Stream stream) const override {
    if (dense_problem_ && call.pass == Pass::coarsen) {
      const Args args{.m = call.batch * patches_.patches(),
                      .a = call.fine,
                      .b = call.weight,
                      .d = call.result,
                      .bias = call.bias};
      return dense_->launch(resolve(*dense_problem_, args), stream);
    }
    const LoadedPass& pass = pass_for(call);
    Sequence sequence(pass, launch_product_, options_, sms_, stream);
    if (const auto* total = std::get_if<Total>(&pass.plan.main)) {
      add_up(*total, pass.plan, call, sequence);
    } else if (call.pass == Pass::correlate) {
      correlate(std::get<Product>(pass.plan.main), pass.plan, call, sequence);
    } else {
      apply_weights(std::get<Product>(pass.plan.main), pass.plan, call, sequence);
    }
  }

 private:
  // The last way to run each pass takes any alignment.
  [[nodiscard]] const LoadedPass& pass_for(const PatchCall& call) const {
    return *std::ranges::find_if(passes_, [&](const LoadedPass& pass) {
      const auto fits = [&](const void* data) { return is_aligned(data, pass.plan.alignment); };
      return pass.plan.pass == call.pass && fits(call.fine) && fits(call.coarse) &&
             fits(call.weight) && fits(call.result);
    });
  }

  void apply_weights(const Product& product, const PassPlan& plan, const PatchCall& call,
                     Sequence& sequence) const {
    const std::int64_t n = product.problem.n, k = product.problem.k;
    if (plan.pack) sequence.copy(call.weight, call.workspace, n * k, 1);
    Params params{};
    params.m = static_cast<int>(call.batch * patches_.patches());
    params.n = static_cast<int>(n);
    params.k = params.whole_k = static_cast<int>(k);
    params.products = 1;
    params.tensors[kA].data = call.pass == Pass::coarsen ? call.fine : call.coarse;
    params.tensors[kB].data = plan.pack ? call.workspace : call.weight;
    params.tensors[kB].row = packed_stride(patches_.type, k);
    params.tensors[kD].data = call.result;
    params.tensors[kBias].data = call.bias;
    sequence.product(product, params);
    for (const Copy& clear : plan.finish) {
      sequence.copy(nullptr, call.result, call.batch * clear.to.size(), 0);
    }
  }

  void correlate(const Product& product, const PassPlan& plan, const PatchCall& call,
                 Sequence& sequence) const {
    // A shorter stretch of K would cost more in partial sums than it saves.
    constexpr std::int64_t kLeastSteps = 6;
    const std::int64_t k = call.batch * patches_.patches(), step = product.tile.k;
    const std::int64_t stretch = step * std::max(ceil_div(k, step * plan.parts), kLeastSteps);
    const std::int64_t results = product.problem.m.max * product.problem.n;
    Params params{};
    params.m = static_cast<int>(product.problem.m.max);
    params.n = static_cast<int>(product.problem.n);
    params.k = static_cast<int>(stretch);
    params.whole_k = static_cast<int>(k);
    params.products = static_cast<int>(std::max<std::int64_t>(ceil_div(k, stretch), 1));
    params.tensors[kA].data = call.fine;
    params.tensors[kB].data = call.coarse;
    params.tensors[kD].data = call.workspace;
    params.tensors[kD].batch = results;
    sequence.product(product, params);
    sequence.copy(call.workspace, call.result, results, params.products);
  }

  static void add_up(const Total& total, const PassPlan& plan, const PatchCall& call,
                     Sequence& sequence) {
    const std::int64_t channels = total.channels.extent, terms = call.batch * total.terms.size();
    const auto parts = static_cast<int>(
        std::clamp<std::int64_t>(terms * total.abreast / (16 * kChoreThreads), 1, plan.parts));
    sequence.chore(call.pass == Pass::total_fine ? call.fine : call.coarse, call.workspace, terms,
                   parts, parts * ceil_div(channels, total.abreast));
    sequence.copy(call.workspace, call.result, channels, parts);
  }

  Patches patches_;
  Options options_;
  int sms_;
  std::vector<LoadedPass> passes_;
  std::optional<Problem> dense_problem_;
  std::unique_ptr<Launcher> dense_;
  ProductLauncher launch_product_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<PatchLauncher> make_patch_launcher(const Patches& patches, const Options& options,
                                                   int sms, std::vector<LoadedPass> passes,
                                                   std::unique_ptr<Launcher> dense,
                                                   ProductLauncher launch_product) {
  return std::make_unique<GpuPatchLauncher>(patches, options, sms, std::move(passes),
                                            std::move(dense), launch_product);
}

}  // namespace gemmsmith::gpu
