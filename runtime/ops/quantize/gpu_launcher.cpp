// Fills in the argument of a quantiser's kernels, and launches them.
#include "ops/parts.h"
#include "ops/quantize/gpu_kernels.h"
#include "ops/quantize/launcher.h"

namespace gemmsmith::gpu {
namespace {

class GpuQuantizer final : public Runner {
 public:
  GpuQuantizer(Parts& parts, const QuantizerProblem& problem, const Options& options,
               const PieceSpec& spec)
      : p_(problem), launcher_(spec, problem.k, options) {
    const std::vector<Program> programs = emit_quantizer(parts.gpu()->architecture(), p_, spec);
    if (spec.measures) {
      parts.add_gpu_kernel({.reason = "Finds the largest magnitude in x.", .name = "measure"},
                           programs.front(), launcher_.modules());
    }
    parts.add_gpu_kernel({.reason = "Divides x by its scales, and rounds it.", .name = "quantize"},
                         programs.back(), launcher_.modules());
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return launcher_.workspace_bytes(); }

  void launch(const LaunchArgs& args, Stream stream) const override {
    const QuantizerCall call = resolve(p_, args);
    launcher_.launch(QuantizeParams{launcher_.params(call.m, call.scale, call.workspace),
                                    rows_of(call.x), rows_of(call.q)},
                     stream);
  }

 private:
  const QuantizerProblem& p_;
  PieceLauncher launcher_;
};

}  // namespace

std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options) {
  return std::make_unique<GpuQuantizer>(parts, problem, options, plan_quantizer(problem));
}

}  // namespace gemmsmith::gpu
