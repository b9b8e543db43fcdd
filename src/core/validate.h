// Checks of a request that hold on every target. `validate(Problem)` is public.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/operand.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/schedule.h"

namespace gemmsmith {

/// The limit on the elements that one operand spans, over all its products.
constexpr std::int64_t kMaxSpan = std::int64_t{1} << 46;

void validate(const Options& options);

/// Rejects a size that is negative or past `kMaxSize`.
void validate_size(std::string_view field, std::int64_t value);
void validate_range(std::string_view field, Range range);

/// Refuses a B of `n` rows if one of its block scales could stand for rows of both gate and up.
void refuse_straddling_scales(const Matmul& problem, std::string_view field, std::int64_t n);

/// Rejects a layout that does not suit its operand at `sizes`.
void validate_layouts(const Matmul& problem, const Sizes& sizes);
/// Rejects a stride that does not keep an operand's rows apart.
void validate_stride(const Operand& x);

}  // namespace gemmsmith
