// The matrices and scales of quantisers and norms, which both check and list in the same way.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/operand.h"
#include "ops/definition.h"

namespace gemmsmith {

// `kind` is the operation's, as in "a quantiser".

/// Of x, which is [m, k].
void validate_input(std::string_view kind, Range m, std::int64_t k, Type x, const Options& options);
void validate_scales(Granularity granularity, bool given_scale, bool power_of_two);
void validate_layout(std::string_view kind, const Operand& x);

/// Each gives `x` the dimensions of `matrix`.
void lay_out_matrix(TensorInfo& x, const Operand& matrix);
void lay_out_scales(TensorInfo& x, const Operand& matrix, Granularity granularity);

}  // namespace gemmsmith
