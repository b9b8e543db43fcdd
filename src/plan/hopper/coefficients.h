// The coefficients of the cost model. coefficients.def explains each, and gives its value.
#pragma once

#include <array>
#include <string_view>

#include "gemmsmith/cards.h"

namespace gemmsmith::hopper {

struct Coefficients {
#define COEFFICIENT(kind, name, value, unit) double name = (value);
#include "plan/hopper/coefficients.def"
#undef COEFFICIENT
};

/// Those of this card.
inline constexpr Coefficients kFitted;
const Card& fitted_card();

/// Of problems. Each has coefficients of its own, and relies on those of the kinds before it.
enum class Kind { dense, mixed, packed, experts };

enum class Unit { ns, tensor_ns, rate, chip_rate, sm_rate, share, heat, count, bytes };

struct Coefficient {
  Kind kind;
  std::string_view name;
  double Coefficients::*value;
  Unit unit;
};

inline constexpr auto kCoefficients = std::to_array<Coefficient>({
#define COEFFICIENT(kind, name, value, unit) {Kind::kind, #name, &Coefficients::name, Unit::unit},
#include "plan/hopper/coefficients.def"
#undef COEFFICIENT
});

/// What `fitted` become on another card.
Coefficients on_card(const Card& card, Coefficients fitted = kFitted);

}  // namespace gemmsmith::hopper
