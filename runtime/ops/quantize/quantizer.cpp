// A quantiser's request and tensors, for every target.
#include "gemmsmith/quantizer.h"

#include "core/validate.h"
#include "ops/checks.h"
#include "ops/parts.h"
#include "ops/quantize/launcher.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

enum : int { kX, kQ, kScale };

void validate_layout(const Operand& x) {
  const Layout& layout = *x.layout;
  if (layout.batch_stride || layout.inner_stride) {
    reject("{}_layout has a batch stride, but a quantiser takes one matrix. Leave it unset.",
           x.name);
  }
  if (layout.transposed && x.name != "scale") {
    reject("{0}_layout is transposed, which only the scales can be. Store {0} as [m, k].", x.name);
  }
  validate_stride(x);
  if (std::max(layout.stride, x.stored_length()) >
      kMaxSpan / std::max<std::int64_t>(x.stored_rows(), 1)) {
    reject("{} spans more than the limit of {} elements. Check its sizes and stride.", x.name,
           kMaxSpan);
  }
}

[[gnu::always_inline]] inline Operand operand_of(const QuantizerProblem& p, int slot,
                                                 std::int64_t m) {
  if (slot == kX) return {"x", true, p.x, m, p.k, &p.x_layout, false};
  if (slot == kQ) return {"q", true, p.q, m, p.k, &p.q_layout, false};
  return scale_operand("scale", scales_of(p.granularity), m, p.k, p.scale_layout, false);
}

void validate_quantizer(const QuantizerProblem& p, const Options& options) {
  validate(options);
  if (options.schedule != Schedule{}) {
    reject("schedule is set, but a quantiser takes none. Leave it unset.");
  }
  validate_range("m", p.m);
  validate_size("k", p.k);
  if (!is_wide_float(p.x)) reject("x is {}. Use f32, bf16 or f16.", name(p.x));
  if (size_of(p.q) != 1) reject("q is {}. Use an FP8 type or int8.", name(p.q));
  if (name(p.granularity) == name(Granularity::none)) {
    reject("granularity is none. Use tensor, row, block_1x128 or block_128x128.");
  }
  if (p.given_scale && p.granularity != Granularity::tensor) {
    reject("given_scale is set, but granularity is {}. Only a tensor's scale can be given.",
           name(p.granularity));
  }
  for (const int slot : {kX, kQ, kScale}) validate_layout(operand_of(p, slot, p.m.max));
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
    const Strides strides = matrix.strides(1);
    const Scales scales = scales_of(p_.granularity);
    const bool whole = x.slot != kScale;
    append(x, matrix.rows, strides.row, whole || scales.rows == 1 ? Picked::m : Picked::none);
    if (whole || scales.are_blocks()) append(x, matrix.columns, strides.column);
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
