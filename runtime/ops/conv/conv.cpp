// A convolution's tensors, and the passes that a launch asks for.
#include "gemmsmith/conv.h"

#include <utility>

#include "ops/checks.h"
#include "ops/conv/launcher.h"
#include "ops/conv/problem.h"
#include "ops/parts.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

enum : int { kX, kWeight, kBias, kY, kDy, kDx, kDweight, kDbias };

constexpr int kWorkspaceAlignment = 16;

// A launch that asks for no gradient is a forward one. With no samples, only the sums are written.
Slots results_of(const LaunchArgs& args, std::int64_t batch) {
  Slots results = 0;
  for (const int slot : {kY, kDx, kDweight, kDbias}) {
    if (args.tensors[slot] != nullptr) results |= only(slot);
  }
  if (results == 0) results = only(kY);
  return batch > 0 ? results : results & (only(kDweight) | only(kDbias));
}

constexpr Slots inputs_of(int result) {
  if (result == kY) return only(kX) | only(kWeight) | only(kBias);
  return only(kDy) | (result == kDx ? only(kWeight) : result == kDweight ? only(kX) : 0);
}

class ConvRunner final : public Runner {
 public:
  ConvRunner(const ConvProblem& problem, std::unique_ptr<PatchLauncher> launcher)
      : p_(problem), launcher_(std::move(launcher)) {}

  void launch(const LaunchArgs& args, Stream stream) const override {
    const Slots results = results_of(args, args.sizes.batch.value_or(p_.batch.max));
    const auto wants = [results](int slot) { return (results & only(slot)) != 0; };
    const ConvPasses passes = conv_passes(p_.transposed);
    if (wants(kY)) launcher_->launch(call(passes.y, kY, args), stream);
    if (wants(kDx) && wants(kDweight)) {
      launcher_->launch_gradients(call(passes.dx, kDx, args), call(passes.dweight, kDweight, args),
                                  stream);
    } else if (wants(kDx)) {
      launcher_->launch(call(passes.dx, kDx, args), stream);
    } else if (wants(kDweight)) {
      launcher_->launch(call(passes.dweight, kDweight, args), stream);
    }
    if (wants(kDbias)) launcher_->launch(call(passes.dbias, kDbias, args), stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return launcher_->workspace_bytes();
  }

 private:
  [[nodiscard]] PatchCall call(Pass pass, int result, const LaunchArgs& args) const {
    const auto input = [&](int slot) {
      return (inputs_of(result) & only(slot)) != 0 ? args.tensors[slot] : nullptr;
    };
    return {.pass = pass,
            .batch = args.sizes.batch.value_or(p_.batch.max),
            .fine = input(p_.transposed ? kDy : kX),
            .coarse = input(p_.transposed ? kX : kDy),
            .weight = input(kWeight),
            .bias = input(kBias),
            .result = const_cast<void*>(args.tensors[result]),
            .workspace = args.workspace};
  }

  const ConvProblem& p_;
  std::unique_ptr<PatchLauncher> launcher_;
};

// [outer, channels, size...], with no gaps.
TensorInfo dense(std::int64_t outer, std::int64_t channels, const std::vector<std::int64_t>& size,
                 bool channels_last, Picked picked = Picked::none) {
  TensorInfo x{.rank = 2 + static_cast<int>(size.size())};
  std::int64_t stride = channels_last ? channels : 1;
  for (int i = x.rank - 1; i >= 2; --i) {
    x.dimensions[i] = {size[i - 2], stride, Picked::none};
    stride *= size[i - 2];
  }
  x.dimensions[1] = {channels, channels_last ? 1 : stride, Picked::none};
  x.dimensions[0] = {outer, channels_last ? stride : stride * channels, picked};
  return x;
}

class ConvDefinition final : public Definition {
 public:
  explicit ConvDefinition(const Request& given)
      : Definition(given, kWorkspaceAlignment),
        p_(std::get<ConvProblem>(request().problem)),
        patches_(normalise(p_)) {
    const TensorInfo x = dense(0, p_.in_channels, p_.size, p_.channels_last, Picked::batch);
    const TensorInfo y =
        dense(0, p_.out_channels, output_size(p_), p_.channels_last, Picked::batch);
    const TensorInfo weight =
        dense(patches_.coarse_channels, patches_.fine_channels, p_.kernel, p_.weight_channels_last);
    TensorInfo bias{};
    append(bias, p_.out_channels, 1);
    const std::string_view no_bias = p_.bias ? "" : "the problem's bias";
    const std::string_view no_gradients = p_.gradients ? "" : "gradients";
    add_tensor("x", x, Use::read);
    add_tensor("weight", weight, Use::read);
    add_tensor("bias", bias, Use::read, no_bias);
    add_tensor("y", y, Use::written);
    add_tensor("dy", y, Use::read, no_gradients);
    add_tensor("dx", x, Use::written, no_gradients);
    add_tensor("dweight", weight, Use::written, no_gradients);
    add_tensor("dbias", bias, Use::written, p_.gradients ? no_bias : no_gradients);
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    const Slots results = results_of(args, size_within("batch", p_.batch, args.sizes.batch));
    Slots tensors = results;
    for (const int result : {kY, kDx, kDweight, kDbias}) {
      if ((results & only(result)) != 0) tensors |= inputs_of(result);
    }
    return {tensors & passed()};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    const auto assemble = parts.gpu() != nullptr ? gpu::assemble : cpu::assemble;
    return std::make_unique<ConvRunner>(p_, assemble(parts, patches_, request().options));
  }

  [[nodiscard]] std::string why_needed(int slot, const LaunchArgs& args) const override {
    std::string_view pass = "forward";
    for (const int gradient : {kDbias, kDweight, kDx}) {
      if (args.tensors[gradient] != nullptr && (inputs_of(gradient) & only(slot)) != 0) {
        pass = slots()[gradient].tensor.name;
      }
    }
    return fmt::format("{} needs it. Pass it.", pass);
  }

 private:
  // It is unused if the problem lacks a setting.
  void add_tensor(std::string_view name, TensorInfo x, Use use, std::string_view lacks = {}) {
    x.name = name;
    x.use = lacks.empty() ? use : Use::none;
    x.optional = p_.gradients;
    x.type = p_.type;
    add({x, lacks});
  }

  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    TensorInfo::Dimension& outer = x.dimensions[0];
    if (outer.picked == Picked::batch) outer.size = sizes.batch.value_or(p_.batch.max);
  }

  const ConvProblem& p_;
  Patches patches_;
};

}  // namespace

std::unique_ptr<Definition> define(const ConvProblem& /*problem*/, const Request& request) {
  validate_conv_options(request.options);
  return std::make_unique<ConvDefinition>(request);
}

void Conv::forward(const ConvArgs& args, Stream stream) const {
  launch({{.batch = args.batch}, {args.x, args.weight, args.bias, args.y}, 0, args.workspace},
         stream);
}

void Conv::backward(const ConvGradientArgs& args, Stream stream) const {
  const auto& problem = std::get<ConvProblem>(request().problem);
  if (!problem.gradients) {
    reject("backward is called, but gradients is false. Compile the problem with it set.");
  }
  size_within("batch", problem.batch, args.batch);
  if (args.dx == nullptr && args.dweight == nullptr && args.dbias == nullptr) return;
  launch({.sizes = {.batch = args.batch},
          .tensors = {args.x, args.weight, nullptr, nullptr, args.dy, args.dx, args.dweight,
                      args.dbias},
          .workspace = args.workspace},
         stream);
}

}  // namespace gemmsmith
