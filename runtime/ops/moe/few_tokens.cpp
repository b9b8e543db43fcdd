#include "ops/moe/few_tokens.h"

#include <algorithm>
#include <bit>

#include "core/validate.h"
#include "emit/hopper/emit.h"
#include "gpu/arguments.h"
#include "ops/gemm/product.h"
#include "ops/moe/problem.h"
#include "ops/quantize/gpu_kernels.h"
#include "plan/hopper/picked.h"
#include "util/math.h"

namespace gemmsmith::moe {
namespace {

constexpr int kMakers = 128;

// Tokens that share an expert each read its weights, which soon takes longer than the sort would.
// Nor do kernels that are planned for one token suit many. The yardstick's `few-tokens` times both.
std::int64_t most_tokens(const MoeProblem& p) {
  constexpr double kMostBytesAgain = 16 << 20;
  constexpr std::int64_t kMostPairs = 32;
  const double expert_bytes = static_cast<double>((up_rows(p) + p.width) * p.hidden) *
                              lower_valid(down_product(p)).b.bits / 8;
  const auto bytes_again = [&](std::int64_t tokens) {
    const auto meetings = static_cast<double>(tokens * (tokens - 1) * p.picks * p.picks) / 2;
    return expert_bytes * meetings / static_cast<double>(p.experts);
  };
  std::int64_t tokens = 1;
  while ((tokens + 1) * p.picks <= kMostPairs && bytes_again(tokens + 1) <= kMostBytesAgain)
    ++tokens;
  return tokens;
}

gpu::PieceSpec plan_makers(const QuantizerProblem& q) {
  constexpr int kMostUnits = 8;
  const auto wanted = static_cast<unsigned>(ceil_div(q.k, kMakers * kUnit));
  const int units = std::min<int>(static_cast<int>(std::bit_ceil(wanted)), kMostUnits);
  gpu::PieceSpec spec{
      .threads = kMakers, .holders = kMakers, .units = units, .across = kMakers, .run = kMakers};
  if (q.granularity == Granularity::block_1x128) spec.run = kScaleBlock / (units * kUnit);
  if (q.granularity == Granularity::row) spec.rounds = static_cast<int>(spec.pieces(1, q.k));
  return spec;
}

hopper::Makers makers_for(const MoeProblem& p) {
  if (!quantizes(p)) return {.warps = 1};
  return {kMakers / 32, granularity_a(p.scaling) != Granularity::tensor};
}

hopper::MakersText quantizing(const QuantizerProblem& q) {
  const gpu::PieceKernel kernel = gpu::quantizer_kernel(q, "quantize");
  return {gpu::piece_constants(plan_makers(q), kernel), kernel.file,
          "quantize({p.pieces, p.x, p.y});"};
}

Matmul unsorted(Problem product) {
  product.gather = false;
  product.a_layout = {};
  return lower_valid(validate(product));
}

}  // namespace

// With an expert map, most pairs would leave their multiprocessors idle.
std::unique_ptr<FewTokens> FewTokens::assemble(Parts& parts, const MoeProblem& p,
                                               const Options& options) {
  const gpu::GpuBackend* gpu = parts.gpu();
  if (gpu == nullptr || gpu->target() != "sm_90a" || p.all_experts > 0 ||
      p.m.min > most_tokens(p) || options.batch_invariant || options.max_sms > 0) {
    return nullptr;
  }
  const int picks = static_cast<int>(p.picks), sms = gpu->sms();
  const Matmul up = unsorted(up_product(p)), down = unsorted(down_product(p));
  const auto of_up = hopper::plan_picked(up, picks, sms, makers_for(p));
  const auto of_down = hopper::plan_picked(down, picks, sms, makers_for(p));
  if (!of_up || !of_down) return nullptr;

  std::unique_ptr<FewTokens> few(
      new FewTokens(p, sms, {up, *of_up, std::max(p.x_layout.stride, p.hidden), picks},
                    {down, *of_down, p.width, 1}));
  const auto add = [&](Product& x, const char* name, const QuantizerProblem& q) {
    const auto makers = quantizes(p) ? quantizing(q) : hopper::MakersText{};
    x.launcher.emplace(x.problem, options, hopper::Plan{{x.spec}, {}, {}}, gpu::Modules{});
    parts.add_gpu_kernel(
        {.schedule = x.spec.schedule(),
         .serves = {up_to(most_tokens(p))},
         .reason = "Each pair of a token and an expert is a product of its own, with no sort.",
         .name = name},
        {hopper::emit_with_makers(x.problem, x.spec, makers), x.spec.shape()},
        x.launcher->modules());
  };
  add(few->up_, "up for few tokens", x_quantizer(p));
  add(few->down_, "down for few tokens", h_quantizer(p));
  return few;
}

FewTokens::FewTokens(const MoeProblem& problem, int sms, Product up, Product down)
    : p_(problem),
      most_pairs_(most_tokens(problem) * problem.picks),
      sms_(sms),
      up_(std::move(up)),
      down_(std::move(down)) {}

bool FewTokens::try_launch(const Args& up, const Args& down, Stream stream) const {
  if (up.m.value() > most_pairs_ || up_.stride % kUnit != 0 || !is_aligned(up.a, 16) ||
      !is_aligned(up.b, 16) || !is_aligned(down.b, 16)) {
    return false;
  }
  launch(up_, resolve(up_.problem, by_slot(up)), stream);
  Call second = resolve(down_.problem, by_slot(down));
  second.only_a_is_new = true;
  launch(down_, second, stream);
  return true;
}

void FewTokens::launch(const Product& x, const Call& call, Stream stream) const {
  const int rows = static_cast<int>(call.m);
  NormParams makers{};
  makers.x = {const_cast<void*>(call.a.data), x.stride};
  makers.pieces.scale = static_cast<float*>(const_cast<void*>(call.scale_a.data));
  const hopper::Picks picks{
      .ids = call.rows,
      .are_wide = p_.ids == int64,
      .clusters = gpu::divisor(hopper::clusters_of_a_row(x.problem, x.spec, rows, sms_)),
      .rows = gpu::divisor(x.pairs_of_a_row)};
  x.launcher.value().launch_picked(call, makers, picks, stream);
}

}  // namespace gemmsmith::moe
