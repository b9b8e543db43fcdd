// A chain's request and tensors, and its two launches, for every target.
#include "gemmsmith/chain.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "gemmsmith/fields.h"
#include "ops/chain/one_kernel.h"
#include "ops/chain/slots.h"
#include "util/fail.h"

namespace gemmsmith {
namespace chain {
namespace {

// The chain's slot for each of the first step's.
std::span<const int> slots_of_first(const ChainProblem& p) {
  static constexpr std::array<int, 8> kOfNorm{kX, kResidual, kNormWeight, kNormBias,
                                              kA, kSum,      kScaleA,     kSecondResidual};
  static constexpr std::array<int, 3> kOfQuantizer{kX, kA, kScaleA};
  return p.norm ? std::span<const int>(kOfNorm) : kOfQuantizer;
}

// The two operations that a chain is made of.
struct Steps {
  Steps(const ChainProblem& p, const Options& options)
      : first(first_request(p, options)), product({"", p.product, options}) {}

  static Request first_request(const ChainProblem& p, Options options) {
    if (p.norm.has_value() == p.quantizer.has_value()) {
      reject("norm and quantizer are both {}. Set one of them.", p.norm ? "set" : "unset");
    }
    options.schedule = {};
    return p.norm ? Request{"", *p.norm, options} : Request{"", p.quantizer.value(), options};
  }

  Signature first, product;
};

template <class First>
void require_fit(std::string_view step, const First& first, Type type, const Layout& layout,
                 const Problem& product) {
  const auto same = [&](std::string_view what, const auto& made, const auto& taken) {
    if (made == taken) return;
    reject("the {0}'s {1} is {2}, but the product's A has {3}. Give both the same.", step, what,
           made, taken);
  };
  same("m", to_string(first.m), to_string(product.m));
  same("k", first.k, product.k);
  same("type of result", name(type), name(stored_type(product.a)));
  same("granularity", name(first.granularity), name(granularity_a(product.scaling)));
  if (layout != product.a_layout || first.scale_layout != product.scale_a_layout) {
    reject(
        "the {} lays out its result otherwise than a_layout and scale_a_layout say. Give both the "
        "same layouts.",
        step);
  }
}

ChainProblem validated(const Steps& steps) {
  ChainProblem p{.product = std::get<Problem>(steps.product.request().problem)};
  if (p.product.form != Form::dense) {
    reject("form is {}, but a chain takes one product. Use dense.", name(p.product.form));
  }
  if (p.product.n == 0 || p.product.k == 0) {
    reject("{} is 0, which a chain does not take. Launch its two steps apart.",
           p.product.n == 0 ? "n" : "k");
  }
  const auto& first = steps.first.request().problem;
  if (const auto* norm = std::get_if<NormProblem>(&first)) {
    require_fit("norm", *norm, norm->y.value(), norm->y_layout, p.product);
    p.norm = *norm;
  } else {
    const auto& quantizer = p.quantizer.emplace(std::get<QuantizerProblem>(first));
    require_fit("quantizer", quantizer, quantizer.q, quantizer.q_layout, p.product);
  }
  return p;
}

class ChainRunner final : public Runner {
 public:
  ChainRunner(Parts& parts, const Steps& steps, const ChainProblem& p, const Options& options)
      : p_(p),
        first_(steps.first.definition().assemble(parts)),
        product_(parts, "product", p.product, options),
        one_kernel_(OneKernel::assemble(parts, p, options)) {}

  void launch(const LaunchArgs& args, Stream stream) const override {
    const bool one_row = args.sizes.m.value_or(p_.product.m.max) == 1;
    if (one_row && one_kernel_ && one_kernel_->try_launch(args, stream)) return;
    LaunchArgs first{.sizes = args.sizes, .workspace = args.workspace};
    std::ranges::transform(slots_of_first(p_), first.tensors.begin(),
                           [&](int slot) { return args.tensors[slot]; });
    first_->launch(first, stream);
    Call product = resolve(product_.problem(), product_args(args));
    product.follows_a_short_step = true;
    product_.launcher().launch(product, stream);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(first_->workspace_bytes(), product_.launcher().workspace_bytes());
  }

 private:
  const ChainProblem& p_;
  std::unique_ptr<Runner> first_;
  LoadedProduct product_;
  std::unique_ptr<OneKernel> one_kernel_;
};

class ChainDefinition final : public Definition {
 public:
  ChainDefinition(const Steps& steps, const Request& given)
      : Definition({given.name, validated(steps), given.options}, alignof(float)),
        steps_(steps),
        p_(std::get<ChainProblem>(request().problem)) {
    constexpr std::array<std::string_view, kSlots - kX> kNames{
        "x", "residual", "norm_weight", "norm_bias", "sum", "second_residual"};
    const std::vector<Slot>& of_product = steps_.product.definition().slots();
    for (int slot = 0; slot < kSlots; ++slot) {
      Slot x = slot < kX ? of_product[slot] : Slot{{.name = kNames.at(slot - kX)}, "a norm"};
      if (const std::optional<int> own = slot_in_first(slot)) {
        const Slot& made = steps_.first.definition().slots()[*own];
        x.tensor.use = made.tensor.use;
        x.tensor.type = made.tensor.type;
        x.switch_on = made.switch_on;
      }
      add(x);
    }
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    return {steps_.product.definition().needs(args).tensors == 0 ? 0 : passed()};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    return std::make_unique<ChainRunner>(parts, steps_, p_, request().options);
  }

 private:
  [[nodiscard]] std::optional<int> slot_in_first(int slot) const {
    const std::span<const int> slots = slots_of_first(p_);
    const auto found = std::ranges::find(slots, slot);
    return found == slots.end() ? std::nullopt : std::optional<int>(found - slots.begin());
  }

  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    const std::optional<int> own = slot_in_first(x.slot);
    const TensorInfo laid = own ? steps_.first.definition().tensor(*own, sizes)
                                : steps_.product.definition().tensor(x.slot, sizes);
    x.rank = laid.rank;
    x.dimensions = laid.dimensions;
  }

  Steps steps_;
  const ChainProblem& p_;
};

}  // namespace
}  // namespace chain

std::unique_ptr<Definition> define(const ChainProblem& problem, const Request& request) {
  return std::make_unique<chain::ChainDefinition>(chain::Steps(problem, request.options), request);
}

void Chain::launch(const ChainArgs& args, Stream stream) const {
  const auto& [m, x, residual, second_residual, norm_weight, norm_bias, sum, a, scale_a, b, c, d,
               scale_b, bias, operands, scale_d, workspace] = args;
  LaunchArgs all = by_slot({m, a, b, c, d, scale_a, scale_b, bias, operands, scale_d});
  const std::array<const void*, chain::kSlots - chain::kX> own{
      x, residual, norm_weight, norm_bias, sum, second_residual};
  std::ranges::copy(own, all.tensors.begin() + chain::kX);
  all.workspace = workspace;
  Operation::launch(all, stream);
}

}  // namespace gemmsmith
