// Fills in the argument of a quantiser's kernels, and launches them.
#include <algorithm>
#include <utility>

#include "gpu/arguments.h"
#include "gpu/quantize_params.h"
#include "ops/parts.h"
#include "ops/quantize/gpu_kernels.h"
#include "ops/quantize/launcher.h"

namespace gemmsmith::gpu {
namespace {

class GpuQuantizer final : public Runner {
 public:
  GpuQuantizer(Parts& parts, const QuantizerProblem& problem, const Options& options)
      : p_(problem), options_(options), spec_(plan_quantizer(problem)) {
    const std::vector<Program> programs = emit_quantizer(parts.gpu()->architecture(), p_, spec_);
    if (spec_.measures) {
      parts.add_gpu_kernel({.reason = "Finds the largest magnitude in x.", .name = "measure"},
                           programs.front(), modules_);
    }
    parts.add_gpu_kernel({.reason = "Divides x by its scales, and rounds it.", .name = "quantize"},
                         programs.back(), modules_);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return spec_.measures ? most_blocks(*modules_.front()) * sizeof(float) : 0;
  }

  void launch(const LaunchArgs& args, Stream stream) const override {
    const QuantizerCall call = resolve(p_, args);
    QuantizeParams params{.x = call.x.data,
                          .q = const_cast<void*>(call.q.data),
                          .scale = static_cast<float*>(const_cast<void*>(call.scale.data)),
                          .maxima = static_cast<float*>(call.workspace),
                          .x_stride = call.x.strides.row,
                          .q_stride = call.q.strides.row,
                          .scale_row = call.scale.strides.row,
                          .scale_column = call.scale.strides.column,
                          .pieces = spec_.pieces(call.m, p_.k),
                          .m = static_cast<int>(call.m),
                          .maxima_count = 0,
                          .release_next = releases_dependents(options_)};
    for (const auto& module : modules_) {
      const std::int64_t blocks = std::min(spec_.turns(call.m, p_.k), most_blocks(*module));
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

  const QuantizerProblem& p_;
  Options options_;
  QuantizerSpec spec_;
  Modules modules_;
};

}  // namespace

std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options) {
  return std::make_unique<GpuQuantizer>(parts, problem, options);
}

}  // namespace gemmsmith::gpu
