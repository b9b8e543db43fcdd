#include "cuda/quantizer_launcher.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cuda/hopper_params.h"
#include "cuda/quantize_params.h"

namespace gemmsmith::cuda {
namespace {

class CudaQuantizerLauncher final : public QuantizerLauncher {
 public:
  CudaQuantizerLauncher(const QuantizerProblem& problem, const Options& options,
                        const QuantizerSpec& spec,
                        std::vector<std::shared_ptr<const Module>> modules)
      : k_(problem.k), options_(options), spec_(spec), modules_(std::move(modules)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return spec_.measures ? most_blocks(*modules_.front()) * sizeof(float) : 0;
  }

  void launch(const QuantizerCall& call, Stream stream) const override {
    QuantizeParams params{.x = call.x.data,
                          .q = const_cast<void*>(call.q.data),
                          .scale = static_cast<float*>(const_cast<void*>(call.scale.data)),
                          .maxima = static_cast<float*>(call.workspace),
                          .x_stride = call.x.strides.row,
                          .q_stride = call.q.strides.row,
                          .scale_row = call.scale.strides.row,
                          .scale_column = call.scale.strides.column,
                          .pieces = spec_.pieces(call.m, k_),
                          .m = static_cast<int>(call.m),
                          .maxima_count = 0,
                          .release_next = releases_dependents(options_)};
    const ContextGuard guard(modules_.front()->home());
    LaunchConfig config = launch_shape(spec_);
    set_stream(config, stream, options_);
    for (const auto& module : modules_) {
      config.grid[0] =
          static_cast<unsigned>(std::min(spec_.turns(call.m, k_), most_blocks(*module)));
      module->launch(guard.context(), config, &params);
      params.maxima_count = static_cast<int>(config.grid[0]);
    }
  }

 private:
  // Each block of a first kernel leaves a maximum, and each block of the second reads them all.
  [[nodiscard]] std::int64_t most_blocks(const Module& module) const {
    const int most = spec_.measures ? module.resident_clusters() : std::numeric_limits<int>::max();
    return options_.max_sms > 0 ? std::min(most, options_.max_sms) : most;
  }

  std::int64_t k_;
  Options options_;
  QuantizerSpec spec_;
  std::vector<std::shared_ptr<const Module>> modules_;
};

}  // namespace

LaunchConfig launch_shape(const QuantizerSpec& spec) {
  return {.grid = {1, 1, 1},
          .block = {static_cast<unsigned>(spec.threads), 1, 1},
          .shared_bytes = 0,
          .stream = nullptr,
          .attributes = nullptr,
          .attribute_count = 0};
}

std::unique_ptr<QuantizerLauncher> make_quantizer_launcher(
    const QuantizerProblem& problem, const Options& options, const QuantizerSpec& spec,
    std::vector<std::shared_ptr<const Module>> modules) {
  return std::make_unique<CudaQuantizerLauncher>(problem, options, spec, std::move(modules));
}

}  // namespace gemmsmith::cuda
