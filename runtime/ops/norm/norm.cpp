// A norm's request and tensors, for every target.
#include "gemmsmith/norm.h"

#include <array>
#include <cmath>

#include "ops/checks.h"
#include "ops/norm/launcher.h"
#include "ops/parts.h"
#include "ops/quantize/matrices.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

constexpr std::string_view kKind = "a norm";

enum : int { kX, kResidual, kWeight, kBias, kY, kSum, kScale, kSecondResidual, kSlots };

constexpr bool is_vector(int slot) { return slot == kWeight || slot == kBias; }

[[gnu::always_inline]] inline Operand operand_of(const NormProblem& p, int slot, std::int64_t m) {
  static constexpr Layout kPacked;
  switch (slot) {
    case kX:
      return {"x", true, p.x, m, p.k, &p.x_layout, false};
    case kResidual:
      return {"residual", p.residual, p.x, m, p.k, &p.residual_layout, false};
    case kSecondResidual:
      return {"second_residual",
              p.second_residual,
              p.x,
              m,
              p.k,
              p.second_residual ? &p.residual_layout : &kPacked,
              false};
    case kWeight:
      return {"weight", p.weight.has_value(), p.weight.value_or(f32), 1, p.k, &kPacked, false};
    case kBias:
      return {"bias", p.bias.has_value(), p.bias.value_or(f32), 1, p.k, &kPacked, false};
    case kY:
      return {"y", true, *p.y, m, p.k, &p.y_layout, false};
    case kSum:
      return {"sum", p.residual, p.x, m, p.k, &p.sum_layout, false};
    default:
      return scale_operand("scale", scales_of(p.granularity), m, p.k, p.scale_layout, false);
  }
}

void validate_formula(const NormProblem& p) {
  if (!std::isfinite(p.eps) || p.eps < 0)
    reject("eps is {}. Use a finite number from 0 up.", p.eps);
  if (!std::isfinite(p.weight_offset)) {
    reject("weight_offset is {}. Use a finite number.", p.weight_offset);
  }
  if (p.weight_offset != 0 && !p.weight) {
    reject("weight_offset is {}, but there is no weight. Give one, or leave it 0.",
           p.weight_offset);
  }
  if (p.second_residual && !p.residual) {
    reject("second_residual is set, but residual is not. Set both, or only residual.");
  }
  for (const int slot : {kWeight, kBias}) {
    const Operand x = operand_of(p, slot, 1);
    if (!is_wide_float(x.type)) reject("{} is {}. Use f32, bf16 or f16.", x.name, name(x.type));
  }
}

void validate_result(const NormProblem& p) {
  const bool scaled = p.granularity != Granularity::none;
  if (scaled && p.granularity != Granularity::tensor && scales_of(p.granularity).rows != 1) {
    reject("granularity is {}. Use none, tensor, row or block_1x128.", name(p.granularity));
  }
  if (scaled && size_of(*p.y) != 1) {
    reject("granularity is {}, but y is {}. Use an FP8 type or int8.", name(p.granularity),
           name(*p.y));
  }
  if (!scaled && !is_wide_float(*p.y)) {
    reject("y is {}, but granularity is none. Use f32, bf16 or f16, or give an 8-bit y scales.",
           name(*p.y));
  }
  validate_scales(p.granularity, p.given_scale, p.power_of_two);
}

NormProblem validated(NormProblem p, const Options& options) {
  validate_input(kKind, p.m, p.k, p.x, options);
  p.y = p.y.value_or(p.granularity == Granularity::none ? p.x : e4m3);
  validate_formula(p);
  validate_result(p);
  for (int slot = 0; slot < kSlots; ++slot) validate_layout(kKind, operand_of(p, slot, p.m.max));
  return p;
}

class NormDefinition final : public Definition {
 public:
  explicit NormDefinition(Request given)
      : Definition(std::move(given), alignof(float)), p_(std::get<NormProblem>(request().problem)) {
    constexpr std::array<std::string_view, kSlots> kSwitches{
        "", "residual", "weight", "bias", "", "residual", "granularity", "second_residual"};
    const Slots results = only(kY) | (p_.residual ? only(kSum) : 0);
    for (int slot = 0; slot < kSlots; ++slot) {
      const Operand x = operand_of(p_, slot, p_.m.max);
      const bool is_term = slot <= kResidual || slot == kSecondResidual;
      const bool read = is_term || is_vector(slot) || (slot == kScale && p_.given_scale);
      const Use use = !x.present ? Use::none : read ? Use::read : Use::written;
      add({{.name = x.name, .use = use, .type = x.type},
           kSwitches.at(slot),
           is_term ? results : 0});
    }
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    return {size_within("m", p_.m, args.sizes.m) == 0 || p_.k == 0 ? 0 : passed()};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    const auto assemble = parts.gpu() != nullptr ? gpu::assemble_norm : cpu::assemble_norm;
    return assemble(parts, p_, request().options);
  }

 private:
  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    if (is_vector(x.slot)) return append(x, p_.k, 1);
    const Operand matrix = operand_of(p_, x.slot, sizes.m.value_or(p_.m.max));
    x.slot == kScale ? lay_out_scales(x, matrix, p_.granularity) : lay_out_matrix(x, matrix);
  }

  const NormProblem& p_;
};

}  // namespace

std::unique_ptr<Definition> define(const NormProblem& problem, const Request& request) {
  return std::make_unique<NormDefinition>(
      Request{request.name, validated(problem, request.options), request.options});
}

NormCall resolve(const NormProblem& p, const LaunchArgs& args) {
  const std::int64_t m = args.sizes.m.value_or(p.m.max);
  const auto view = [&](int slot) {
    const Operand x = operand_of(p, slot, m);
    return View{args.tensors[slot], x.present && !is_vector(slot) ? x.strides(1) : Strides{}};
  };
  return {m,           view(kX), view(kResidual), view(kSecondResidual), view(kWeight),
          view(kBias), view(kY), view(kSum),      view(kScale),          args.workspace};
}

void Norm::launch(const NormArgs& args, Stream stream) const {
  Operation::launch({{.m = args.m},
                     {args.x, args.residual, args.weight, args.bias, args.y, args.sum, args.scale,
                      args.second_residual},
                     0,
                     args.workspace},
                    stream);
}

}  // namespace gemmsmith
