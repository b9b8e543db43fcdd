// Launches the kernels of a convolution's passes on a GPU.
#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "gpu/arguments.h"
#include "gpu/chore_params.h"
#include "ops/conv/gpu_kernels.h"
#include "ops/conv/launcher.h"
#include "ops/gemm/product.h"
#include "ops/parts.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

struct LoadedPass {
  PassPlan plan;
  /// One for each of its kernels, in their order.
  Modules modules{};
};

// What all passes have in common.
struct Setting {
  Patches patches;
  Options options;
  int sms;
  ProductLauncher launch_product;
  /// In the workspace, partial sums follow the packed weights.
  std::int64_t sums_at = 0;
};

// The kernels of one pass, which must be launched in the order of these functions.
class Sequence {
 public:
  Sequence(const Setting& setting, const LoadedPass& pass, const PatchCall& call, Stream stream)
      : s_(setting), plan_(pass.plan), call_(call), stream_(stream), next_(pass.modules.begin()) {}

  /// Returns whether there was anything to do.
  bool pack() {
    if (plan_.pack) copy(call_.weight, call_.workspace, plan_.pack->from.size(), 1, false);
    return plan_.pack.has_value();
  }

  void compute(Waiting waiting = Waiting::before_loading) {
    if (const auto* total = std::get_if<Total>(&plan_.main)) return add_up(*total);
    const auto& product = std::get<Product>(plan_.main);
    Params params =
        call_.pass == Pass::correlate ? correlating(product) : applying_weights(product);
    // The tiles of one row of patches run together, and so read it from memory once.
    set_tile_order(params, {product.tile.m, product.tile.n, 1}, 1);
    params.tiles = params.products * params.tiles_m * params.tiles_n;
    params.waiting = waiting;
    params.release_dependents = releases_dependents(s_.options);
    const Module& module = **next_++;
    const int most = s_.options.max_sms > 0 ? s_.sms : module.resident_clusters();
    s_.launch_product({product, module, params, std::min(params.tiles, most), stream_,
                       s_.options.dependent_launch});
  }

  /// If the next kernel needs nothing of this pass, it may run `beside` these.
  void finish(bool beside = false) {
    for (const Copy& c : plan_.finish) {
      const std::int64_t count = parts_ > 0 ? c.to.size() : call_.batch * c.to.size();
      copy(sums(), call_.result, count, parts_, beside);
    }
  }

 private:
  [[nodiscard]] void* sums() const { return static_cast<std::byte*>(call_.workspace) + s_.sums_at; }
  [[nodiscard]] std::int64_t patches() const { return call_.batch * s_.patches.patches(); }

  [[nodiscard]] Params applying_weights(const Product& product) const {
    Params params{};
    params.m = static_cast<int>(patches());
    params.n = static_cast<int>(product.problem.n);
    params.k = params.whole_k = static_cast<int>(product.problem.k);
    params.products = 1;
    params.tensors[kA].data = call_.pass == Pass::coarsen ? call_.fine : call_.coarse;
    params.tensors[kB].data = plan_.pack ? call_.workspace : call_.weight;
    params.tensors[kB].row = packed_stride(s_.patches.type, params.k);
    params.tensors[kD].data = call_.result;
    params.tensors[kBias].data = call_.bias;
    return params;
  }

  Params correlating(const Product& product) {
    // A shorter stretch of K would cost more in partial sums than it saves.
    constexpr std::int64_t kLeastSteps = 6;
    const std::int64_t k = patches(), step = product.tile.k;
    const std::int64_t stretch = step * std::max(ceil_div(k, step * plan_.parts), kLeastSteps);
    parts_ = static_cast<int>(std::max<std::int64_t>(ceil_div(k, stretch), 1));
    Params params{};
    params.m = static_cast<int>(product.problem.m.max);
    params.n = static_cast<int>(product.problem.n);
    params.k = static_cast<int>(stretch);
    params.whole_k = static_cast<int>(k);
    params.products = parts_;
    params.tensors[kA].data = call_.fine;
    params.tensors[kB].data = call_.coarse;
    params.tensors[kD].data = sums();
    params.tensors[kD].batch = product.problem.m.max * product.problem.n;
    return params;
  }

  void add_up(const Total& total) {
    const std::int64_t terms = call_.batch * total.terms.size();
    parts_ = static_cast<int>(
        std::clamp<std::int64_t>(terms * total.abreast / (16 * kChoreThreads), 1, plan_.parts));
    const void* from = call_.pass == Pass::total_fine ? call_.fine : call_.coarse;
    chore({from, sums(), static_cast<std::uint64_t>(terms), parts_},
          parts_ * ceil_div(total.channels.extent, total.abreast));
  }

  void copy(const void* from, void* to, std::int64_t count, int parts, bool beside) {
    ChoreParams params{from, to, static_cast<std::uint64_t>(count), parts};
    params.release_first = beside && releases_dependents(s_.options);
    chore(params, ceil_div(count, kChoreThreads));
  }

  void chore(ChoreParams params, std::int64_t blocks) {
    params.release_next = releases_dependents(s_.options);
    // More blocks would leave the kernel beside them no room.
    const int on_sm = s_.options.max_sms > 0 ? 1 : params.release_first ? 4 : 8;
    (*next_++)->launch(std::min(blocks, std::int64_t{on_sm} * s_.sms), &params, stream_,
                       s_.options.dependent_launch);
  }

  const Setting& s_;
  const PassPlan& plan_;
  const PatchCall& call_;
  Stream stream_;
  Modules::const_iterator next_;
  /// The partial sums that `compute` has left.
  int parts_ = 0;
};

class GpuPatchLauncher final : public PatchLauncher {
 public:
  GpuPatchLauncher(Parts& parts, const Patches& patches, const Options& options, int sms)
      : setting_{patches, options, options.max_sms > 0 ? std::min(sms, options.max_sms) : sms,
                 parts.gpu()->product_launcher()} {
    for (const PassPlan& plan : plan_patches(patches, options, sms, parts.gpu()->patch_style())) {
      add_pass(parts, plan);
    }
    if (const auto dense = as_dense(patches)) dense_.emplace(parts, "y", *dense, options);
    std::int64_t sums_bytes = 0;
    for (const LoadedPass& pass : passes_) {
      std::int64_t& most = pass.plan.pack ? setting_.sums_at : sums_bytes;
      most = std::max(most, pass.plan.workspace_bytes);
    }
    if (sums_bytes > 0) setting_.sums_at = round_up(setting_.sums_at, 128);
    workspace_bytes_ = setting_.sums_at + sums_bytes;
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(workspace_bytes_, dense_ ? dense_->launcher().workspace_bytes() : 0);
  }

  void launch(const PatchCall& call, Stream stream) const override {
    if (dense_ && call.pass == Pass::coarsen) {
      const Args args{.m = call.batch * setting_.patches.patches(),
                      .a = call.fine,
                      .b = call.weight,
                      .d = call.result,
                      .bias = call.bias,
                      .workspace = call.workspace};
      return dense_->launch(args, stream);
    }
    Sequence sequence(setting_, pass_for(call), call, stream);
    sequence.pack();
    sequence.compute();
    sequence.finish();
  }

  // Each small kernel runs beside the other pass's product. The first product releases what
  // follows only when the weights are packed, so the second need not wait for them.
  void launch_gradients(const PatchCall& dx, const PatchCall& dweight,
                        Stream stream) const override {
    Sequence first(setting_, pass_for(dweight), dweight, stream);
    Sequence second(setting_, pass_for(dx), dx, stream);
    first.compute(second.pack() ? Waiting::before_multiplying : Waiting::before_loading);
    first.finish(true);
    second.compute(Waiting::after_a_tile);
    second.finish();
  }

 private:
  void add_pass(Parts& parts, const PassPlan& plan) {
    const GpuBackend& gpu = *parts.gpu();
    const auto emit_product = [&](const Product& product, std::string_view views) {
      return gpu.emit_product(product, views);
    };
    Modules& modules = passes_.emplace_back(LoadedPass{plan}).modules;
    const bool unaligned = std::holds_alternative<Product>(plan.main) &&
                           plan.alignment == size_of(setting_.patches.type);
    for (const PassKernel& x : emit_pass(gpu.architecture(), plan, emit_product)) {
      const std::string name = fmt::format("{}{}: {}", setting_.patches.result_of(plan.pass),
                                           unaligned ? ", unaligned" : "", x.job);
      parts.add_gpu_kernel({.reason = x.reason, .name = name}, x, modules);
    }
  }

  // The last way to run each pass takes any alignment.
  [[nodiscard]] const LoadedPass& pass_for(const PatchCall& call) const {
    return *std::ranges::find_if(passes_, [&](const LoadedPass& pass) {
      const auto fits = [&](const void* data) { return is_aligned(data, pass.plan.alignment); };
      return pass.plan.pass == call.pass && fits(call.fine) && fits(call.coarse) &&
             fits(call.weight) && fits(call.result);
    });
  }

  Setting setting_;
  std::deque<LoadedPass> passes_;
  /// The forward pass, if that is an ordinary product.
  std::optional<LoadedProduct> dense_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<PatchLauncher> assemble(Parts& parts, const Patches& patches,
                                        const Options& options) {
  return std::make_unique<GpuPatchLauncher>(parts, patches, options, parts.gpu()->sms());
}

}  // namespace gemmsmith::gpu
