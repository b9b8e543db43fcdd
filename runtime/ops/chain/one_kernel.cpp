#include "ops/chain/one_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "emit/hopper/emit.h"
#include "ops/chain/slots.h"
#include "ops/norm/gpu_kernels.h"
#include "ops/quantize/gpu_kernels.h"
#include "util/math.h"

namespace gemmsmith::chain {
namespace {

// The makers hold the row in their registers, and each has no more than a consumer. None if it is
// too long for that.
std::optional<gpu::PieceSpec> plan_makers(const ChainProblem& p) {
  constexpr int kFewUnits = 4, kMostWords = 48;
  const int bytes = p.norm ? gpu::column_bytes(*p.norm) : size_of(p.quantizer.value().x);
  const std::int64_t most_units = kMostWords * 4 / (kUnit * bytes);
  for (const int threads : {128, 256}) {
    const std::int64_t units = ceil_div(p.product.k, threads * kUnit);
    // A norm keeps its terms in FP32 too.
    if (units > most_units || (units > kFewUnits && (threads == 128 || p.norm))) continue;
    return gpu::PieceSpec{.threads = threads,
                          .holders = threads,
                          .units = static_cast<int>(units),
                          .across = threads,
                          .run = threads};
  }
  return std::nullopt;
}

gpu::PieceKernel makers_kernel(const ChainProblem& p) {
  gpu::PieceKernel kernel = p.norm ? gpu::norm_kernel(*p.norm, "normalize", true)
                                   : gpu::quantizer_kernel(p.quantizer.value(), "quantize");
  // One row is the whole tensor.
  if (kernel.granularity == Granularity::tensor && !kernel.given_scale) {
    kernel.granularity = Granularity::row;
  }
  return kernel;
}

NormParams settings_of(const ChainProblem& p, const Options& options) {
  NormParams settings{};
  settings.static_weights = options.static_weights;
  if (p.norm) {
    settings.eps = p.norm->eps;
    settings.weight_offset = p.norm->weight_offset;
  }
  return settings;
}

}  // namespace

// Every block makes all of A, which with more rows soon costs more than a kernel of its own. The
// makers may add in another order than that kernel does.
std::unique_ptr<OneKernel> OneKernel::assemble(Parts& parts, const ChainProblem& p,
                                               const Options& options) {
  const gpu::GpuBackend* gpu = parts.gpu();
  const bool has_one_row = p.product.m.min <= 1 && p.product.m.max >= 1;
  if (gpu == nullptr || gpu->target() != "sm_90a" || !has_one_row || options.batch_invariant) {
    return nullptr;
  }
  const std::optional<gpu::PieceSpec> pieces = plan_makers(p);
  if (!pieces || p.product.k % kUnit != 0 || p.product.packing) return nullptr;

  const gpu::PieceKernel kernel = makers_kernel(p);
  Matmul product = lower_valid(p.product);
  product.m = 1;
  const hopper::Makers makers{pieces->threads / 32, kernel.granularity == Granularity::row};
  const auto spec = hopper::plan_with_makers(product, options, gpu->sms(), makers);
  if (!spec) return nullptr;

  const hopper::MakersText text{gpu::piece_constants(*pieces, kernel), kernel.file,
                                p.norm ? "normalize(p);" : "quantize({p.pieces, p.x, p.y});"};
  auto one = std::make_unique<OneKernel>(product, options, *spec, settings_of(p, options));
  parts.add_gpu_kernel(
      {.reason = fmt::format("In each block of the product, {} threads make A while B loads.",
                             pieces->threads),
       .name = "one row"},
      {hopper::emit_with_makers(product, *spec, text), spec->shape()}, one->launcher_.modules());
  return one;
}

OneKernel::OneKernel(const Matmul& product, const Options& options, const hopper::KernelSpec& spec,
                     const NormParams& settings)
    : product_(product), settings_(settings), launcher_(product, options, {{spec}, {}, {}}, {}) {}

bool OneKernel::try_launch(const LaunchArgs& args, Stream stream) const {
  const auto at = [&](int slot) { return const_cast<void*>(args.tensors[slot]); };
  constexpr std::array kRows{kA, kX, kResidual, kSecondResidual, kNormWeight, kNormBias, kSum};
  if (!std::ranges::all_of(kRows, [&](int slot) { return is_aligned(at(slot), 16); })) return false;
  NormParams makers = settings_;
  makers.pieces.scale = static_cast<float*>(at(kScaleA));
  makers.x.data = at(kX);
  makers.residual.data = at(kResidual);
  makers.second_residual.data = at(kSecondResidual);
  makers.y.data = at(kA);
  makers.sum.data = at(kSum);
  makers.weight = at(kNormWeight);
  makers.bias = at(kNormBias);
  return launcher_.try_launch(resolve(product_, product_args(args)), makers, stream);
}

}  // namespace gemmsmith::chain
