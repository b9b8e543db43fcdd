#include "core/quantizer.h"

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

View view(const Operand& x, const void* data) {
  if (data == nullptr) reject("{} is null. Pass {}.", x.name, x.shape());
  const int size = size_of(x.type);
  if (!is_aligned(data, size)) reject_misaligned(x.name, data, size);
  const Strides strides = x.strides(1);
  return {data, strides, x.span(strides) * size};
}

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

}  // namespace

std::array<Operand, 3> operands_of(const QuantizerProblem& p, std::int64_t m) {
  return {Operand{"x", true, p.x, m, p.k, &p.x_layout, false},
          Operand{"q", true, p.q, m, p.k, &p.q_layout, false},
          scale_operand("scale", scales_of(p.granularity), m, p.k, p.scale_layout, false)};
}

void validate(const QuantizerProblem& p, const Options& options) {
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
  for (const Operand& x : operands_of(p, p.m.max)) validate_layout(x);
}

std::optional<QuantizerCall> resolve(const QuantizerProblem& p, const QuantizerArgs& args,
                                     std::size_t workspace_bytes) {
  const std::int64_t m = size_within("m", p.m, args.m);
  if (m == 0 || p.k == 0) return std::nullopt;
  if (workspace_bytes > 0 && (args.workspace == nullptr || !is_aligned(args.workspace, 4))) {
    reject("workspace is {}. Pass {} bytes of device memory, at a multiple of 4.", args.workspace,
           workspace_bytes);
  }
  const auto [x, q, scale] = operands_of(p, m);
  return QuantizerCall{m, view(x, args.x), view(q, args.q), view(scale, args.scale),
                       args.workspace};
}

}  // namespace gemmsmith
