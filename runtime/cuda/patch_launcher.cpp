#include "cuda/patch_launcher.h"

#include <algorithm>
#include <utility>

#include "core/math.h"
#include "cuda/chore_params.h"
#include "cuda/hopper_params.h"

namespace gemmsmith::cuda {
namespace {

using hopper::PassPlan;
using hopper::Product;

constexpr LaunchConfig kChoreShape{.grid = {1, 1, 1},
                                   .block = {kChoreThreads, 1, 1},
                                   .shared_bytes = 0,
                                   .stream = nullptr,
                                   .attributes = nullptr,
                                   .attribute_count = 0};

// Launches the kernels of one call, one after another.
class Sequence {
 public:
  Sequence(const LoadedPass& pass, const Options& options, int sms, Stream stream)
      : options_(options),
        sms_(sms),
        stream_(stream),
        next_(pass.modules.begin()),
        guard_(pass.modules.front()->home()) {}

  void product(const hopper::KernelSpec& spec, hopper::Params& params) {
    set_tile_order(params, spec, 1);
    params.tiles = params.products * params.tiles_m * params.tiles_n;
    params.b_policy = hopper::kEvictNormal;
    params.release_dependents = releases_dependents(options_);
    launch(launch_shape(spec), std::min(params.tiles, sms_), &params);
  }

  void chore(const void* from, void* to, std::int64_t count, int parts, std::int64_t blocks) {
    ChoreParams params{from, to, static_cast<std::uint64_t>(count), parts,
                       releases_dependents(options_)};
    const int most = options_.max_sms > 0 ? sms_ : 8 * sms_;
    launch(kChoreShape, std::min<std::int64_t>(blocks, most), &params);
  }

  void copy(const void* from, void* to, std::int64_t count, int parts) {
    chore(from, to, count, parts, ceil_div(count, kChoreThreads));
  }

 private:
  void launch(LaunchConfig config, std::int64_t blocks, void* argument) {
    config.grid[0] = static_cast<unsigned>(blocks);
    set_stream(config, stream_, options_);
    (*next_++)->launch(guard_.context(), config, argument);
  }

  const Options& options_;
  int sms_;
  Stream stream_;
  std::vector<std::shared_ptr<const Module>>::const_iterator next_;
  ContextGuard guard_;
};

class HopperPatchLauncher final : public PatchLauncher {
 public:
  HopperPatchLauncher(const Patches& patches, const Options& options, int sms,
                      std::vector<LoadedPass> passes, std::unique_ptr<Launcher> dense)
      : patches_(patches),
        options_(options),
        sms_(options.max_sms > 0 ? std::min(sms, options.max_sms) : sms),
        passes_(std::move(passes)),
        dense_problem_(hopper::as_dense(patches)),
        dense_(std::move(dense)) {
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
    Sequence sequence(pass, options_, sms_, stream);
    if (const auto* total = std::get_if<hopper::Total>(&pass.plan.main)) {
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
    const View weights{plan.pack ? call.workspace : call.weight,
                       {.row = hopper::packed_stride(patches_.type, k), .column = 1}};
    hopper::Params params{};
    params.m = static_cast<int>(call.batch * patches_.patches());
    params.n = static_cast<int>(n);
    params.k = params.whole_k = static_cast<int>(k);
    params.products = 1;
    params.tensors[hopper::kA].data = call.pass == Pass::coarsen ? call.fine : call.coarse;
    params.tensors[hopper::kD].data = call.result;
    params.tensors[hopper::kBias].data = call.bias;
    set_input_maps(params, hopper::kB, product.spec.b,
                   stored(weights, patches_.type, false, n, k, 1, 1), 2);
    sequence.product(product.spec, params);
    for (const hopper::Copy& clear : plan.finish) {
      sequence.copy(nullptr, call.result, call.batch * clear.to.size(), 0);
    }
  }

  void correlate(const Product& product, const PassPlan& plan, const PatchCall& call,
                 Sequence& sequence) const {
    // A shorter stretch of K would cost more in partial sums than it saves.
    constexpr std::int64_t kLeastSteps = 6;
    const std::int64_t k = call.batch * patches_.patches(), step = product.spec.choice.tile.k;
    const std::int64_t stretch = step * std::max(ceil_div(k, step * plan.parts), kLeastSteps);
    const std::int64_t results = product.problem.m.max * product.problem.n;
    hopper::Params params{};
    params.m = static_cast<int>(product.problem.m.max);
    params.n = static_cast<int>(product.problem.n);
    params.k = static_cast<int>(stretch);
    params.whole_k = static_cast<int>(k);
    params.products = static_cast<int>(std::max<std::int64_t>(ceil_div(k, stretch), 1));
    params.tensors[hopper::kA].data = call.fine;
    params.tensors[hopper::kB].data = call.coarse;
    params.tensors[hopper::kD].data = call.workspace;
    params.tensors[hopper::kD].batch = results;
    sequence.product(product.spec, params);
    sequence.copy(call.workspace, call.result, results, params.products);
  }

  static void add_up(const hopper::Total& total, const PassPlan& plan, const PatchCall& call,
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
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::vector<LaunchConfig> launch_shapes(const PassPlan& plan) {
  const std::size_t before = plan.pack ? 1 : 0;
  std::vector<LaunchConfig> shapes(before + 1 + plan.finish.size(), kChoreShape);
  if (const auto* product = std::get_if<Product>(&plan.main)) {
    shapes[before] = launch_shape(product->spec);
  }
  return shapes;
}

std::unique_ptr<PatchLauncher> make_patch_launcher(const Patches& patches, const Options& options,
                                                   int sms, std::vector<LoadedPass> passes,
                                                   std::unique_ptr<Launcher> dense) {
  return std::make_unique<HopperPatchLauncher>(patches, options, sms, std::move(passes),
                                               std::move(dense));
}

}  // namespace gemmsmith::cuda
