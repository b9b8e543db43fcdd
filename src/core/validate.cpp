#include "core/validate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/fail.h"
#include "core/types.h"

namespace gemmsmith {
namespace {

// 128 * 128 * k must fit in an int32.
constexpr std::int64_t kMaxInt8K = (std::int64_t{1} << 17) - 1;

bool is_float_output(Type type) { return type == f32 || type == bf16 || type == f16; }

Type default_output(const Problem& p) {
  if (p.a == int8 && p.scaling == Scaling::none) return int32;
  return size_of(p.a) == 1 ? bf16 : p.a;
}

void validate_inputs(const Problem& p, Type b) {
  if (p.a == int32) reject("a is int32, which is only an output type. Use int8 or a float type.");
  const auto is_ocp = [](Type type) { return type == e4m3 || type == e5m2; };
  if (b != p.a && !(is_ocp(p.a) && is_ocp(b))) {
    reject("a is {} but b is {}. Give both one type; only e4m3 and e5m2 mix.", name(p.a), name(b));
  }
  if (granularity_a(p.scaling) != Granularity::none && size_of(p.a) != 1) {
    reject("scaling is {}, but {} takes no scales. Use scaling none, or an 8-bit type.",
           name(p.scaling), name(p.a));
  }
  if (p.fast_accum && !is_fp8(p.a)) {
    reject("fast_accum is set, but a is {}. It applies only to FP8: leave it off.", name(p.a));
  }
  if (p.fast_accum && is_block(p.scaling)) {
    reject(
        "fast_accum is set with scaling {}, whose scales are applied as sums are promoted. "
        "Leave it off.",
        name(p.scaling));
  }
  if (p.a == int8 && !is_block(p.scaling) && p.k > kMaxInt8K) {
    reject(
        "k is {}, at which an int8 sum can overflow int32. Keep k at most {}, or use block "
        "scales.",
        p.k, kMaxInt8K);
  }
}

void validate_epilogue(const Problem& p, Type d) {
  if (!std::isfinite(p.alpha) || !std::isfinite(p.beta)) {
    reject("alpha is {} and beta is {}. Both must be finite.", p.alpha, p.beta);
  }
  if (p.bias && !is_float_output(*p.bias)) {
    reject("bias is {}. Use f32, bf16 or f16.", name(*p.bias));
  }
  if (d != int32) {
    if (!is_float_output(d)) reject("d is {}. Use f32, bf16, f16 or int32.", name(d));
  } else if (p.a != int8 || p.scaling != Scaling::none || p.alpha != 1 || p.beta != 0 || p.bias) {
    reject(
        "d is int32, which holds only the exact product of int8 inputs, with no scales, alpha, "
        "beta or bias. Set d to f32, bf16 or f16.");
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
void validate_layout_fields(const Problem& p, Role role, const Operand& x) {
  const Layout& layout = *x.layout;
  if (!x.present && layout != Layout{}) {
    reject("{0}_layout is set, but the problem has no {0}. Leave it unset.", x.name);
  }
  if (layout.transposed && (role == Role::c || role == Role::d || role == Role::bias)) {
    reject(
        "{}_layout is transposed, which only inputs and scales can be. For a column-major "
        "result, exchange A and B.",
        x.name);
  }
  if (p.form == Form::groups && layout.stride != 0) {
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
void validate_disjoint(const Problem& p, const Operand& d) {
  const Strides strides = d.strides(p.inner_batch);
  std::array<std::pair<std::int64_t, std::int64_t>, 3> dimensions{
      {{strides.row, d.rows}, {strides.inner, p.inner_batch}, {strides.batch, p.batch.max}}};
  std::ranges::sort(dimensions);
  std::int64_t span = d.columns;
  for (const auto& [stride, count] : dimensions) {
    if (count > 1 && stride < span) {
      reject(
          "d_layout has a stride of {} over parts that span {} elements, so products would "
          "overwrite each other. Use at least {}.",
          stride, span, span);
    }
    span += (count - 1) * stride;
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

void validate_layout(const Problem& p, Role role, const Sizes& sizes) {
  const Operand x = operand(p, role, sizes);
  const Layout& layout = *x.layout;
  validate_layout_fields(p, role, x);
  if (!x.present) return;
  if (!x.admits(layout.stride)) {
    reject("{0}_layout.stride is {1}, but {0} is stored as {2}. Use at least {3}, or 0 for no gap.",
           x.name, layout.stride, x.shape(), x.stored_length());
  }
  for (const auto& stride : {layout.batch_stride, layout.inner_stride}) {
    if (stride.value_or(0) < 0) {
      reject("{}_layout has a batch stride of {}. It must be 0 or more.", x.name,
             stride.value_or(0));
    }
  }

  // In floating point, since this is the check that rules out overflow.
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const bool strided = x.per_product && p.form != Form::pointers && p.form != Form::groups;
  const double matrix = real(x.stored_rows()) * real(std::max(layout.stride, x.stored_length()));
  const double inner =
      real(p.inner_batch) * (layout.inner_stride ? real(*layout.inner_stride) : matrix);
  const double step = layout.batch_stride ? real(*layout.batch_stride) : std::max(inner, matrix);
  const double span = std::max({matrix, inner, strided ? real(p.batch.max) * step : 0});
  if (span > real(kMaxSpan)) {
    reject("{} spans {:.3g} elements, past the limit of {}. Check its sizes and strides.", x.name,
           span, kMaxSpan);
  }
  if (role == Role::d && strided && !x.empty() && p.batch.max * p.inner_batch > 0) {
    validate_disjoint(p, x);
  }
}

Problem validate(Problem problem) {
  validate_range("m", problem.m);
  validate_size("n", problem.n);
  validate_size("k", problem.k);
  const Type b = problem.b.value_or(problem.a);
  const Type asked = problem.d.value_or(default_output(problem));
  const Type d = asked == tf32 ? f32 : asked;
  problem.b = b;
  problem.d = d;
  validate_inputs(problem, b);
  validate_epilogue(problem, d);
  validate_form(problem);
  for (const Role role : kRoles) validate_layout(problem, role, largest_sizes(problem));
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
