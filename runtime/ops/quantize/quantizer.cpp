// A quantiser's request and tensors, for every target.
#include "gemmsmith/quantizer.h"

#include "ops/checks.h"
#include "ops/parts.h"
#include "ops/quantize/launcher.h"
#include "ops/quantize/matrices.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

constexpr std::string_view kKind = "a quantiser";

enum : int { kX, kQ, kScale };

[[gnu::always_inline]] inline Operand operand_of(const QuantizerProblem& p, int slot,
                                                 std::int64_t m) {
  if (slot == kX) return {"x", true, p.x, m, p.k, &p.x_layout, false};
  if (slot == kQ) return {"q", true, p.q, m, p.k, &p.q_layout, false};
  return scale_operand("scale", scales_of(p.granularity), m, p.k, p.scale_layout, false);
}

void validate_quantizer(const QuantizerProblem& p, const Options& options) {
  validate_input(kKind, p.m, p.k, p.x, options);
  if (size_of(p.q) != 1) reject("q is {}. Use an FP8 type or int8.", name(p.q));
  if (name(p.granularity) == name(Granularity::none)) {
    reject("granularity is none. Use tensor, row, block_1x128 or block_128x128.");
  }
  validate_scales(p.granularity, p.given_scale, p.power_of_two);
  for (const int slot : {kX, kQ, kScale}) validate_layout(kKind, operand_of(p, slot, p.m.max));
}

class QuantizerDefinition final : public Definition {
 public:
  explicit QuantizerDefinition(const Request& given)
      : Definition(given, alignof(float)), p_(std::get<QuantizerProblem>(request().problem)) {
    for (const int slot : {kX, kQ, kScale}) {
      const Operand x = operand_of(p_, slot, p_.m.max);
      const bool read = slot == kX || (slot == kScale && p_.given_scale);
      add({{.name = x.name, .use = read ? Use::read : Use::written, .type = x.type}});
    }
  }

  [[nodiscard]] Needs needs(const LaunchArgs& args) const override {
    return {size_within("m", p_.m, args.sizes.m) == 0 || p_.k == 0 ? 0 : passed()};
  }

  [[nodiscard]] std::unique_ptr<Runner> assemble(Parts& parts) const override {
    const auto assemble =
        parts.gpu() != nullptr ? gpu::assemble_quantizer : cpu::assemble_quantizer;
    return assemble(parts, p_, request().options);
  }

 private:
  void lay_out(TensorInfo& x, const LaunchSizes& sizes) const override {
    const Operand matrix = operand_of(p_, x.slot, sizes.m.value_or(p_.m.max));
    x.slot == kScale ? lay_out_scales(x, matrix, p_.granularity) : lay_out_matrix(x, matrix);
  }

  const QuantizerProblem& p_;
};

}  // namespace

std::unique_ptr<Definition> define(const QuantizerProblem& problem, const Request& request) {
  validate_quantizer(problem, request.options);
  return std::make_unique<QuantizerDefinition>(request);
}

QuantizerCall resolve(const QuantizerProblem& p, const LaunchArgs& args) {
  const std::int64_t m = args.sizes.m.value_or(p.m.max);
  const auto view = [&](int slot) {
    return View{args.tensors[slot], operand_of(p, slot, m).strides(1)};
  };
  return {m, view(kX), view(kQ), view(kScale), args.workspace};
}

void Quantizer::launch(const QuantizerArgs& args, Stream stream) const {
  Operation::launch({{.m = args.m}, {args.x, args.q, args.scale}, 0, args.workspace}, stream);
}

}  // namespace gemmsmith
