// The coefficients of the cost model. coefficients.def explains each, and gives its value.
#pragma once

namespace gemmsmith::hopper {

struct Coefficients {
#define COEFFICIENT(kind, name, value, unit) double name = (value);
#include "plan/hopper/coefficients.def"
#undef COEFFICIENT
};

inline constexpr Coefficients kFitted;

}  // namespace gemmsmith::hopper
