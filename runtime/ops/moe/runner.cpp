#include "ops/moe/runner.h"

#include <algorithm>
#include <optional>

#include "ops/gemm/product.h"
#include "ops/moe/few_tokens.h"
#include "ops/moe/problem.h"
#include "ops/moe/steps.h"
#include "ops/moe/workspace.h"
#include "ops/parts.h"
#include "util/math.h"

namespace gemmsmith::moe {
namespace {

// The A of a product.
struct Input {
  const void *a, *scale;
};

// A quantiser as a part of the layer.
class Quantizing {
 public:
  Quantizing(Parts& parts, const QuantizerProblem& problem, const Options& options)
      : signature_({"", problem, options}), runner_(signature_.definition().assemble(parts)) {}

  [[nodiscard]] Input launch(std::int64_t m, const void* x, Input result, Stream stream) const {
    runner_->launch({{.m = m}, {x, result.a, result.scale}}, stream);
    return result;
  }

 private:
  Signature signature_;
  std::unique_ptr<Runner> runner_;
};

// The tensors of some of a launch's tokens.
class Piece {
 public:
  Piece(const MoeProblem& p, const LaunchArgs& args, std::int64_t first, std::int64_t tokens)
      : p_(p), args_(args), first_(first), tokens_(tokens), at_(p, tokens) {}

  [[nodiscard]] Params params() const {
    const std::int64_t y_stride = std::max(p_.y_layout.stride, p_.hidden), size = size_of(p_.x);
    const int logit = p_.routing ? size_of(p_.routing->logits) : 0;
    void *y = own_rows(kY, y_stride * size), *shared = own_rows(kShared, y_stride * size);
    return {.tokens = static_cast<int>(tokens_),
            .logits = own_rows(kLogits, routed_experts(p_) * logit),
            .routing_bias = static_cast<const float*>(args_.tensors[kRoutingBias]),
            .scale = p_.routing.value_or(Routing{}).scale,
            .ids = ids(),
            .weights = weights(),
            .expert_map = static_cast<const int*>(args_.tensors[kExpertMap]),
            .ends = kept<int>(at_.ends),
            .row_of_pair = kept<int>(at_.row_of_pair),
            .token_of_row = kept<int>(at_.token_of_row),
            .weight_of_row = kept<float>(at_.weight_of_row),
            .progress = progress(),
            .rows = kept(at_.rows),
            .shared = shared,
            .y = y,
            .y_stride = y_stride,
            .whole = is_aligned(y, 16) && is_aligned(shared, 16) &&
                     (y_stride | p_.hidden) * size % 16 == 0,
            .release_next = false};
  }

  [[nodiscard]] std::int64_t tokens() const { return tokens_; }
  [[nodiscard]] std::int64_t pairs() const { return tokens_ * p_.picks; }

  [[nodiscard]] const void* x() const {
    return own_rows(kX, std::max(p_.x_layout.stride, p_.hidden) * size_of(p_.x));
  }
  [[nodiscard]] unsigned long long* progress() const {
    return p_.up_packing ? kept<unsigned long long>(at_.progress) : nullptr;
  }
  [[nodiscard]] const void* h() const { return kept(at_.h); }
  [[nodiscard]] Input quantized_x() const { return {kept(at_.x_q), scale(kScaleX, at_.x_scales)}; }
  [[nodiscard]] Input quantized_h() const { return {kept(at_.h_q), scale(kScaleH, at_.h_scales)}; }

  [[nodiscard]] Args up(Input x) const {
    Args up = product(x, kUp, kScaleUp, at_.h);
    up.gather = {kept<int>(at_.token_of_row), tokens_};
    auto* operand = up.operands.begin();
    if (p_.weighs_input) *operand++ = kept(at_.weight_of_row);
    if (!p_.bias) return up;
    const auto* bias = static_cast<const std::byte*>(args_.tensors[kBiasUp]);
    *operand++ = bias;
    const std::int64_t first_up = p_.gating == Gating::halves ? p_.width : 1;
    if (p_.gating != Gating::none) *operand = bias + first_up * size_of(*p_.bias);
    return up;
  }

  [[nodiscard]] Args down(Input h) const {
    Args down = product(h, kDown, kScaleDown, at_.rows);
    down.bias = args_.tensors[kBiasDown];
    return down;
  }

  [[nodiscard]] Args unsorted_up() const {
    Args args = unsorted(up({x(), quantized_x().scale}));
    if (p_.weighs_input) args.operands.front() = weights();
    return args;
  }
  [[nodiscard]] Args unsorted_down() const { return unsorted(down({h(), quantized_h().scale})); }

 private:
  [[nodiscard]] void* ids() const { return own_rows(kIds, p_.picks * size_of(p_.ids)); }
  [[nodiscard]] float* weights() const {
    return static_cast<float*>(own_rows(kWeights, p_.picks * 4));
  }

  [[nodiscard]] Args unsorted(Args args) const {
    args.ends = static_cast<const std::int32_t*>(ids());
    return args;
  }

  template <class T = void>
  [[nodiscard]] T* kept(std::int64_t offset) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(args_.workspace) + offset);
  }

  [[nodiscard]] void* own_rows(MoeSlot slot, std::int64_t row_bytes) const {
    auto* all = static_cast<std::byte*>(const_cast<void*>(args_.tensors[slot]));
    return all != nullptr ? all + first_ * row_bytes : nullptr;
  }

  [[nodiscard]] const void* scale(MoeSlot given, std::int64_t computed) const {
    return args_.tensors[given] != nullptr ? args_.tensors[given] : kept(computed);
  }

  [[nodiscard]] Args product(Input input, MoeSlot b, MoeSlot scale_b, std::int64_t d) const {
    return {.m = pairs(),
            .a = input.a,
            .b = args_.tensors[b],
            .d = kept(d),
            .scale_a = input.scale,
            .scale_b = args_.tensors[scale_b],
            .ends = kept<int>(at_.ends),
            .workspace = kept(at_.end)};
  }

  const MoeProblem& p_;
  const LaunchArgs& args_;
  std::int64_t first_, tokens_;
  Workspace at_;
};

class MoeRunner final : public Runner {
 public:
  MoeRunner(Parts& parts, const MoeProblem& p, const Options& options)
      : p_(p),
        most_tokens_(tokens_in_piece(p)),
        up_(parts, "up", up_product(p), options),
        down_(parts, "down", down_product(p), options),
        steps_((parts.gpu() != nullptr ? gpu_steps : cpu_steps)(parts, p, options)),
        few_(FewTokens::assemble(parts, p, options)) {
    if (!quantizes(p)) return;
    of_x_.emplace(parts, x_quantizer(p), options);
    of_h_.emplace(parts, h_quantizer(p), options);
  }

  void launch(const LaunchArgs& args, Stream stream) const override {
    const std::int64_t m = args.sizes.m.value_or(p_.m.max);
    const std::int64_t tokens = ceil_div(m, ceil_div(m, most_tokens_));
    for (std::int64_t first = 0; first < m; first += tokens) {
      launch(Piece(p_, args, first, std::min(tokens, m - first)), stream);
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return bytes_for(p_.m.max); }

  [[nodiscard]] std::optional<std::size_t> workspace_for(const LaunchSizes& sizes) const override {
    return bytes_for(sizes.m.value_or(p_.m.max));
  }

 private:
  [[nodiscard]] std::size_t bytes_for(std::int64_t m) const {
    return Workspace(p_, std::clamp<std::int64_t>(m, 0, most_tokens_)).end +
           std::max(up_.launcher().workspace_bytes(), down_.launcher().workspace_bytes());
  }

  void launch(const Piece& piece, Stream stream) const {
    Params params = piece.params();
    if (p_.routing) steps_->route(params, stream);
    if (few_ && few_->try_launch(piece.unsorted_up(), piece.unsorted_down(), stream)) {
      params.row_of_pair = nullptr;
    } else {
      steps_->sort(params, stream);
      multiply_sorted(piece, stream);
    }
    steps_->sum(params, stream);
  }

  void multiply_sorted(const Piece& piece, Stream stream) const {
    Input x{piece.x(), nullptr}, h{piece.h(), nullptr};
    if (of_x_) x = of_x_->launch(piece.tokens(), x.a, piece.quantized_x(), stream);
    Call up = up_.call(piece.up(x));
    up.follows_the_sort = true;
    if (p_.up_packing && up_.launcher().reports_progress(up)) up.progress = piece.progress();
    up_.launcher().launch(up, stream);
    if (of_h_) h = of_h_->launch(piece.pairs(), h.a, piece.quantized_h(), stream);
    Call down = down_.call(piece.down(h));
    down.only_a_is_new = true;
    down.progress = up.progress;
    down_.launcher().launch(down, stream);
  }

  const MoeProblem& p_;
  std::int64_t most_tokens_;
  LoadedProduct up_, down_;
  std::unique_ptr<Steps> steps_;
  std::unique_ptr<FewTokens> few_;
  std::optional<Quantizing> of_x_, of_h_;
};

}  // namespace

std::unique_ptr<Runner> assemble(Parts& parts, const MoeProblem& problem, const Options& options) {
  return std::make_unique<MoeRunner>(parts, problem, options);
}

}  // namespace gemmsmith::moe
