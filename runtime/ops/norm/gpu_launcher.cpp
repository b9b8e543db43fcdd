// Picks a norm's kernels by the alignment of its rows, fills in their argument, and launches them.
#include <algorithm>

#include "ops/norm/gpu_kernels.h"
#include "ops/norm/launcher.h"
#include "ops/parts.h"
#include "util/math.h"

namespace gemmsmith::gpu {
namespace {

// No instruction moves more than 16 bytes.
bool has_whole_units(const View& x, Type type) {
  const int size = size_of(type), bytes = std::min(kUnit * size, 16);
  return is_aligned(x.data, bytes) && x.strides.row * size % bytes == 0;
}

class GpuNorm final : public Runner {
 public:
  GpuNorm(Parts& parts, const NormProblem& problem, const Options& options, const PieceSpec& spec)
      : p_(problem),
        static_weights_(options.static_weights),
        whole_(spec, p_.k, options),
        unaligned_(spec, p_.k, options) {
    const auto add = [&](PieceLauncher& launcher, bool whole) {
      const std::vector<Program> programs = emit_norm(parts.gpu()->architecture(), p_, spec, whole);
      const std::string suffix = whole ? "" : ", unaligned";
      if (spec.measures) {
        parts.add_gpu_kernel(
            {.reason = "Finds the largest magnitude in y.", .name = "measure" + suffix},
            programs.front(), launcher.modules());
      }
      const std::string reason = fmt::format(
          "Each row has {} threads, which {}.", spec.holders,
          spec.rounds == 1 ? "hold it in their registers" : "read it again for each step");
      parts.add_gpu_kernel({.reason = reason, .name = "normalize" + suffix}, programs.back(),
                           launcher.modules());
    };
    if (may_be_whole()) add(whole_, true);
    add(unaligned_, false);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(may_be_whole() ? whole_.workspace_bytes() : 0, unaligned_.workspace_bytes());
  }

  void launch(const LaunchArgs& args, Stream stream) const override {
    const NormCall call = resolve(p_, args);
    const PieceLauncher& launcher = is_whole(call) ? whole_ : unaligned_;
    launcher.launch(NormParams{.pieces = launcher.params(call.m, call.scale, call.workspace),
                               .x = rows_of(call.x),
                               .residual = rows_of(call.residual),
                               .second_residual = rows_of(call.second_residual),
                               .y = rows_of(call.y),
                               .sum = rows_of(call.sum),
                               .weight = const_cast<void*>(call.weight.data),
                               .bias = const_cast<void*>(call.bias.data),
                               .eps = p_.eps,
                               .weight_offset = p_.weight_offset,
                               .static_weights = static_weights_},
                    stream);
  }

 private:
  [[nodiscard]] bool may_be_whole() const { return p_.k % kUnit == 0; }

  [[nodiscard]] bool is_whole(const NormCall& call) const {
    return may_be_whole() && has_whole_units(call.x, p_.x) &&
           has_whole_units(call.residual, p_.x) && has_whole_units(call.second_residual, p_.x) &&
           has_whole_units(call.sum, p_.x) && has_whole_units(call.y, *p_.y) &&
           is_aligned(call.weight.data, 16) && is_aligned(call.bias.data, 16);
  }

  const NormProblem& p_;
  bool static_weights_;
  PieceLauncher whole_, unaligned_;
};

}  // namespace

std::unique_ptr<Runner> assemble_norm(Parts& parts, const NormProblem& problem,
                                      const Options& options) {
  return std::make_unique<GpuNorm>(parts, problem, options, plan_norm(problem));
}

}  // namespace gemmsmith::gpu
