#include "core/matmul.h"

#include <array>
#include <utility>

#include "core/validate.h"

namespace gemmsmith {
namespace {

// In the order of `Form`.
constexpr auto kForms = std::to_array<std::pair<Addressing, Ragged>>({
    {Addressing::single, Ragged::none},
    {Addressing::strided, Ragged::none},
    {Addressing::pointers, Ragged::none},
    {Addressing::records, Ragged::all},
    {Addressing::strided, Ragged::m_runs},
    {Addressing::strided, Ragged::m_counts},
});

Format format_of_b(const Problem& p) {
  if (!p.packing) return format_of(p.b.value_or(p.a), granularity_b(p.scaling));
  const PackedForm form(*p.packing);
  return {p.a == bf16 ? bf16 : f16, form.bits,
          scales_of(form.has_overall ? Granularity::row : Granularity::none)};
}

}  // namespace

Matmul lower_valid(const Problem& p) {
  const Type d = p.d.value_or(p.a);
  const auto [addressing, ragged] = kForms.at(static_cast<std::size_t>(p.form));
  std::vector<Input> operands;
  operands.reserve(p.operands.size());
  for (const NamedOperand& x : p.operands) {
    operands.push_back({x.name, true, x.type, x.extent.value_or(Extent::scalar), x.layout});
  }
  return {.m = p.m,
          .n = p.n,
          .k = p.k,
          .a = {format_of(p.a, granularity_a(p.scaling)), p.a_layout, p.scale_a_layout},
          .b = {format_of_b(p), p.b_layout, p.scale_b_layout},
          .d = {format_of(d, p.d_scaling), p.d_layout, p.scale_d_layout},
          .packing = p.packing,
          .fast_accum = p.fast_accum,
          .formula = formula_of(p),
          .has_epilogue = !p.epilogue.empty(),
          .alpha = p.alpha,
          .beta = p.beta,
          .c = {"c", p.beta != 0, d, Extent::matrix, p.c_layout},
          .bias = {"bias", p.bias.has_value(), p.bias.value_or(f32), Extent::n, p.bias_layout},
          .operands = std::move(operands),
          .gating = p.gating,
          .form = p.form,
          .addressing = addressing,
          .ragged = ragged,
          .batch = p.batch,
          .inner_batch = p.inner_batch,
          .gather = p.gather,
          .scatter = p.scatter};
}

Matmul lower(const Problem& problem) {
  Matmul matmul = lower_valid(validate(problem));
  // Not a part of `validate`, so that a manifest that holds such a problem still opens.
  refuse_straddling_scales(matmul, "n", matmul.n);
  return matmul;
}

}  // namespace gemmsmith
