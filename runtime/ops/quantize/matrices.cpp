#include "ops/quantize/matrices.h"

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith {

void validate_input(std::string_view kind, Range m, std::int64_t k, Type x,
                    const Options& options) {
  validate(options);
  if (options.schedule != Schedule{}) {
    reject("schedule is set, but {} takes none. Leave it unset.", kind);
  }
  validate_range("m", m);
  validate_size("k", k);
  if (!is_wide_float(x)) reject("x is {}. Use f32, bf16 or f16.", name(x));
}

void validate_scales(Granularity granularity, bool given_scale, bool power_of_two) {
  if (given_scale && granularity != Granularity::tensor) {
    reject("given_scale is set, but granularity is {}. Only a tensor's scale can be given.",
           name(granularity));
  }
  if (power_of_two && (given_scale || granularity == Granularity::none)) {
    reject("power_of_two is set, but {}, so no scale is computed. Leave it off.",
           given_scale ? "the scale is given" : "granularity is none");
  }
}

void validate_layout(std::string_view kind, const Operand& x) {
  const Layout& layout = *x.layout;
  if (!x.present && layout != Layout{}) {
    reject("{0}_layout is set, but the problem has no {0}. Leave it unset.", x.name);
  }
  if (layout.batch_stride || layout.inner_stride) {
    reject("{}_layout has a batch stride, but {} takes one matrix. Leave it unset.", x.name, kind);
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

void lay_out_matrix(TensorInfo& x, const Operand& matrix) {
  append(x, matrix.rows, matrix.strides(1).row, Picked::m);
  append(x, matrix.columns, 1);
}

void lay_out_scales(TensorInfo& x, const Operand& matrix, Granularity granularity) {
  const Strides strides = matrix.strides(1);
  const Scales scales = scales_of(granularity);
  append(x, matrix.rows, strides.row, scales.rows == 1 ? Picked::m : Picked::none);
  if (scales.are_blocks()) append(x, matrix.columns, strides.column);
}

}  // namespace gemmsmith
