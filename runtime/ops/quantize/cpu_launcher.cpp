// Runs a quantiser on a CPU.
#include "cpu/launcher.h"
#include "ops/quantize/cpu_cells.h"
#include "ops/quantize/launcher.h"

namespace gemmsmith::cpu {
namespace {

class CpuQuantizer final : public Runner {
 public:
  CpuQuantizer(Parts& parts, const QuantizerProblem& problem, const Options& options)
      : p_(problem),
        max_threads_(thread_limit(options, *parts.cpu())),
        code_(parts, p_.x, p_.q, p_.power_of_two) {}

  void launch(const LaunchArgs& args, Stream stream) const override {
    require_no_stream(stream);
    const QuantizerCall call = resolve(p_, args);
    const Cells cells(p_.granularity, call.m, p_.k, max_threads_);
    const Matrix x = matrix_of(call.x.data, call.x.strides, size_of(p_.x));
    const Matrix q = matrix_of(call.q.data, call.q.strides, size_of(p_.q));
    const auto scale_of = [&](const Block& cell) { return code_.scale_of(x, cell); };
    const bool whole = p_.granularity == Granularity::tensor;
    if (whole && !p_.given_scale) scale_at(call.scale, 0, 0) = cells.largest_scale(scale_of);

    cells.share_out([&](const Block& cell, std::int64_t i, std::int64_t j) {
      float& scale = whole ? scale_at(call.scale, 0, 0) : scale_at(call.scale, i, j);
      if (!whole) scale = scale_of(cell);
      code_.quantize(x, cell, scale, q);
    });
  }

 private:
  const QuantizerProblem& p_;
  int max_threads_;
  CellQuantizer code_;
};

}  // namespace

std::unique_ptr<Runner> assemble_quantizer(Parts& parts, const QuantizerProblem& problem,
                                           const Options& options) {
  return std::make_unique<CpuQuantizer>(parts, problem, options);
}

}  // namespace gemmsmith::cpu
