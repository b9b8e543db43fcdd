#include "core/validate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/formula.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

// 128 * 128 * k must fit in an int32.
constexpr std::int64_t kMaxInt8K = (std::int64_t{1} << 17) - 1;

bool has_block_scales(const Problem& p) { return scales_of(granularity_b(p.scaling)).are_blocks(); }

Type default_output(const Problem& p) {
  if (p.d_scaling != Granularity::none) return is_fp8(p.a) ? p.a : e4m3;
  if (p.a == int8 && p.scaling == Scaling::none && p.epilogue.empty()) return int32;
  return size_of(p.a) == 1 ? bf16 : p.a;
}

void validate_inputs(const Problem& p, Type b) {
  if (p.a == int32) reject("a is int32, which is only an output type. Use int8 or a float type.");
  if (p.a == int64) reject("a is int64, which is only for ids. Use int8 or a float type.");
  const auto is_ocp = [](Type type) { return type == e4m3 || type == e5m2; };
  const bool is_decoded = size_of(p.a) == 2 && size_of(b) == 1;
  if (b != p.a && !(is_ocp(p.a) && is_ocp(b)) && !is_decoded) {
    reject(
        "a is {} but b is {}. Give both one type, mix e4m3 with e5m2, or give a bf16 or f16 A an "
        "8-bit B.",
        name(p.a), name(b));
  }
  const Type scaled = granularity_a(p.scaling) != Granularity::none ? p.a : b;
  if (p.scaling != Scaling::none && size_of(scaled) != 1) {
    reject("scaling is {}, but {} takes no scales. Use scaling {}, or an 8-bit type.",
           name(p.scaling), name(scaled), is_decoded ? "weight_row" : "none");
  }
  if (p.fast_accum && !is_fp8(p.a)) {
    reject("fast_accum is set, but a is {}. It applies only to FP8: leave it off.", name(p.a));
  }
  if (p.fast_accum && has_block_scales(p)) {
    reject(
        "fast_accum is set with scaling {}, whose scales are applied as sums are promoted. "
        "Leave it off.",
        name(p.scaling));
  }
  if (p.a == int8 && !has_block_scales(p) && p.k > kMaxInt8K) {
    reject(
        "k is {}, at which an int8 sum can overflow int32. Keep k at most {}, or use block "
        "scales.",
        p.k, kMaxInt8K);
  }
}

void validate_packed_inputs(const Problem& p, Type b) {
  validate(p.packing.value());
  if (p.a != bf16 && p.a != f16 && p.a != e4m3) {
    reject("a is {}, but packed weights take bf16, f16 or e4m3. Use one of those.", name(p.a));
  }
  if (b != int8) reject("b is {}, but packing says what B holds. Leave b unset.", name(b));
  const bool of_a_alone = granularity_a(p.scaling) == granularity_b(p.scaling);
  if (p.scaling != Scaling::none && (p.a != e4m3 || !of_a_alone)) {
    reject("scaling is {}, but with packing it speaks of A alone, which is {}. Use {}.",
           name(p.scaling), name(p.a), p.a == e4m3 ? "tensor, row or block_1x128" : "none");
  }
  if (p.fast_accum) reject("fast_accum is set, but packed weights sum in FP32. Leave it off.");
  if (p.form == Form::pointers || p.form == Form::groups) {
    reject("form is {}, which takes no packing. Use dense, strided, experts or masked.",
           name(p.form));
  }
  if (p.a_layout.transposed) reject("a_layout is transposed, but B is packed. Store A as [m, k].");
  const std::int64_t strides =
      p.b_layout.batch_stride.value_or(0) | p.b_layout.inner_stride.value_or(0);
  if (p.b_layout.transposed || p.b_layout.stride != 0 || strides % kPackedAlignment != 0) {
    reject("b_layout is set, but B is packed. Set only batch strides, in multiples of {}.",
           kPackedAlignment);
  }
}

void validate_output(const Problem& p, Type d) {
  if (!std::isfinite(p.alpha) || !std::isfinite(p.beta)) {
    reject("alpha is {} and beta is {}. Both must be finite.", p.alpha, p.beta);
  }
  if (p.bias && !is_wide_float(*p.bias)) {
    reject("bias is {}. Use f32, bf16 or f16.", name(*p.bias));
  }
  if (d != int32 && !is_wide_float(d) && !is_fp8(d)) {
    reject("d is {}. Use f32, bf16, f16, int32 or an FP8 type.", name(d));
  }
  const bool plain = p.alpha == 1 && p.beta == 0 && !p.bias && p.epilogue.empty();
  if (d == int32 && (p.a != int8 || p.scaling != Scaling::none || !plain)) {
    reject(
        "d is int32, which holds only the exact product of int8 inputs, with no scales, alpha, "
        "beta, bias or epilogue. Set d to f32, bf16 or f16.");
  }
  if (is_fp8(d) && p.beta != 0) {
    reject("beta is {}, but C would have D's type, {}. Add a named operand in the epilogue.",
           p.beta, name(d));
  }
  if (p.d_scaling == Granularity::none) return;
  if (p.d_scaling != Granularity::tensor && p.d_scaling != Granularity::block_1x128) {
    reject("d_scaling is {}. Use tensor or block_1x128, or follow the product with a quantiser.",
           name(p.d_scaling));
  }
  if (!is_fp8(d)) {
    reject("d_scaling is {}, but d is {}. Set d to an FP8 type.", name(p.d_scaling), name(d));
  }
}

void validate_form(const Problem& p) {
  const std::string_view form = name(p.form);
  validate_range("batch", p.batch);
  validate_size("inner_batch", p.inner_batch);
  validate_size("batch * inner_batch", p.batch.max * p.inner_batch);
  if (p.form == Form::dense && p.batch != Range(1)) {
    reject("batch is {}, but form is dense. Set form to strided, or another form of many products.",
           p.batch.max != 1 ? p.batch.max : p.batch.min);
  }
  if (p.form != Form::strided && p.inner_batch != 1) {
    reject("inner_batch is {}, but form is {}. Only form strided has two batch dimensions.",
           p.inner_batch, form);
  }
  if (p.form != Form::experts && (p.gather || p.scatter)) {
    reject("{} is set, but form is {}. Row indices need form experts.",
           p.gather ? "gather" : "scatter", form);
  }
  if (p.form == Form::experts && p.a_layout.transposed) {
    reject("a_layout is transposed, but form experts cuts A by rows. Store A as [m, k].");
  }
}

// Rejects the fields of a layout that would otherwise be ignored.
void validate_layout_fields(const Matmul& p, Role role, const Operand& x) {
  const Layout& layout = *x.layout;
  if (!x.present && layout != Layout{}) {
    reject("{0}_layout is set, but the problem has no {0}. Leave it unset.", x.name);
  }
  if (layout.transposed &&
      (role == Role::c || role == Role::d || role == Role::bias || role >= Role::named)) {
    reject(
        "{}_layout is transposed, which only A, B and scales can be. For a column-major "
        "result, exchange A and B.",
        x.name);
  }
  if (p.addressing == Addressing::records && layout.stride != 0) {
    reject("{}_layout.stride is {}, but form groups takes strides from each Group. Leave it 0.",
           x.name, layout.stride);
  }
  const bool addressed = has_own_addresses(p);
  if ((layout.batch_stride || layout.inner_stride) && (addressed || !x.per_product)) {
    reject("{0}_layout has a batch stride, but in form {1}, {0} has none. Leave it unset.", x.name,
           name(p.form));
  }
}

// The products of a batch may interleave, as attention heads do, but must not share an element.
void validate_disjoint(const Matmul& p, const Operand& d) {
  const Strides strides = d.strides(p.inner_batch);
  std::array<std::pair<std::int64_t, std::int64_t>, 3> dimensions{
      {{std::max(strides.row, strides.column), d.stored_rows()},
       {strides.inner, p.inner_batch},
       {strides.batch, p.batch.max}}};
  std::ranges::sort(dimensions);
  std::int64_t span = d.stored_length();
  for (const auto& [stride, count] : dimensions) {
    if (count > 1 && stride < span) {
      reject(
          "{}_layout has a stride of {} over parts that span {} elements, so products would "
          "overwrite each other. Use at least {}.",
          d.name, stride, span, span);
    }
    span += (count - 1) * stride;
  }
}

void validate_layout(const Matmul& p, Role role, const Sizes& sizes) {
  const Operand x = operand(p, role, sizes);
  const Layout& layout = *x.layout;
  validate_layout_fields(p, role, x);
  if (!x.present) return;
  validate_stride(x);
  for (const auto& stride : {layout.batch_stride, layout.inner_stride}) {
    if (stride.value_or(0) < 0) {
      reject("{}_layout has a batch stride of {}. It must be 0 or more.", x.name,
             stride.value_or(0));
    }
  }

  // In floating point, since this is the check that rules out overflow.
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const bool strided = x.per_product && !has_own_addresses(p);
  const double matrix = real(x.stored_rows()) * real(std::max(layout.stride, x.stored_length()));
  const double inner =
      real(p.inner_batch) * (layout.inner_stride ? real(*layout.inner_stride) : matrix);
  const double step = layout.batch_stride ? real(*layout.batch_stride) : std::max(inner, matrix);
  const double span = std::max({matrix, inner, strided ? real(p.batch.max) * step : 0});
  if (span > real(kMaxSpan)) {
    reject("{} spans {:.3g} elements, past the limit of {}. Check its sizes and strides.", x.name,
           span, kMaxSpan);
  }
  const bool written = role == Role::d || (role == Role::scale_d && writes_scales(p));
  if (written && strided && !x.empty() && p.batch.max * p.inner_batch > 0) {
    validate_disjoint(p, x);
  }
}

}  // namespace

void validate_size(std::string_view field, std::int64_t value) {
  if (value < 0 || value > kMaxSize) {
    reject("{} is {}. It must be from 0 to {}.", field, value, kMaxSize);
  }
}

void validate_range(std::string_view field, Range range) {
  validate_size(field, range.max);
  validate_size(field, range.min);
  if (range.min > range.max) {
    reject("{} ranges from {} down to {}. Give the smaller bound first.", field, range.min,
           range.max);
  }
}

void validate_stride(const Operand& x) {
  if (!x.admits(x.layout->stride)) {
    reject("{0}_layout.stride is {1}, but {0} is stored as {2}. Use at least {3}, or 0 for no gap.",
           x.name, x.layout->stride, x.shape(), x.stored_length());
  }
}

// Checkpoints quantise the halves apart, and their scales may have the shape of a fused B's.
void refuse_straddling_scales(const Matmul& p, std::string_view field, std::int64_t n) {
  const int rows = p.b.scales.rows;
  if (rows <= 1 || p.gating != Gating::halves || n / 2 % rows == 0) return;
  fail(
      Status::unsupported,
      "{} is {}, so gate and up have {} rows each, and a block of {} rows with one scale would lie "
      "across both. Repeat the scales for each row of B and use scaling block_1x128, or pad each "
      "half to {} rows.",
      field, n, n / 2, rows, round_up(n / 2, rows));
}

void validate_layouts(const Matmul& problem, const Sizes& sizes) {
  for (int i = 0; Role(i) != named_role(problem.operands.size()); ++i)
    validate_layout(problem, Role(i), sizes);
}

Problem validate(Problem problem) {
  validate_range("m", problem.m);
  validate_size("n", problem.n);
  validate_size("k", problem.k);
  const Type b = problem.b.value_or(problem.packing ? int8 : problem.a);
  const Type asked = problem.d.value_or(default_output(problem));
  const Type d = asked == tf32 ? f32 : asked;
  problem.b = b;
  problem.d = d;
  problem.packing ? validate_packed_inputs(problem, b) : validate_inputs(problem, b);
  validate_output(problem, d);
  validate_epilogue(problem);
  validate_form(problem);
  const Matmul lowered = lower_valid(problem);
  validate_layouts(lowered, largest_sizes(lowered));
  return problem;
}

void validate(const Options& options) {
  const auto at_least = [](std::string_view field, int value, int least) {
    if (value < least) reject("{} is {}. It must be at least {}.", field, value, least);
  };
  const Schedule& schedule = options.schedule;
  if (const auto& tile = schedule.tile) {
    constexpr int kMaxSide = 1 << 16;
    if (std::min({tile->m, tile->n, tile->k}) < 1 ||
        std::max({tile->m, tile->n, tile->k}) > kMaxSide) {
      reject("tile is {}x{}x{}. Each side must be from 1 to {}.", tile->m, tile->n, tile->k,
             kMaxSide);
    }
  }
  if (const auto axis = schedule.cluster_axis; axis && axis != Axis::m && axis != Axis::n) {
    reject("cluster_axis is {}. Use m or n.", static_cast<int>(*axis));
  }
  at_least("stages", schedule.stages.value_or(1), 1);
  at_least("cluster", schedule.cluster.value_or(1), 1);
  at_least("split_k", schedule.split_k.value_or(1), 1);
  at_least("max_sms", options.max_sms, 0);
  at_least("max_threads", options.max_threads, 0);
}

}  // namespace gemmsmith
