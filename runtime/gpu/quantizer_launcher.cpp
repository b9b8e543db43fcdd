#include "gpu/quantizer_launcher.h"

#include <algorithm>
#include <utility>

#include "gpu/arguments.h"
#include "gpu/quantize_params.h"

namespace gemmsmith::gpu {
namespace {

class GpuQuantizerLauncher final : public QuantizerLauncher {
 public:
  GpuQuantizerLauncher(const QuantizerProblem& problem, const Options& options,
                       const QuantizerSpec& spec, Modules modules)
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
    for (const auto& module : modules_) {
      const std::int64_t blocks = std::min(spec_.turns(call.m, k_), most_blocks(*module));
      module->launch(blocks, &params, stream, options_.dependent_launch);
      params.maxima_count = static_cast<int>(blocks);
    }
  }

 private:
  // Each block of a first kernel leaves a maximum, and each block of the second reads them all.
  [[nodiscard]] std::int64_t most_blocks(const Module& module) const {
    const int most = spec_.measures ? module.resident_clusters() : kMaxHipBlocks;
    return options_.max_sms > 0 ? std::min(most, options_.max_sms) : most;
  }

  std::int64_t k_;
  Options options_;
  QuantizerSpec spec_;
  Modules modules_;
};

}  // namespace

std::unique_ptr<QuantizerLauncher> make_quantizer_launcher(const QuantizerProblem& problem,
                                                           const Options& options,
                                                           const QuantizerSpec& spec,
                                                           Modules modules) {
  return std::make_unique<GpuQuantizerLauncher>(problem, options, spec, std::move(modules));
}

}  // namespace gemmsmith::gpu
