#include "plan/hopper/coefficients.h"

#include "plan/gpu/cards.h"

namespace gemmsmith::hopper {
namespace {

double factor(Unit unit, const Card& card, const Card& fitted) {
  const auto ratio = [&](double Rates::*rate) { return card.rates.*rate / fitted.rates.*rate; };
  const double sms = 1.0 * card.sms / fitted.sms;
  switch (unit) {
    case Unit::tensor_ns:
      return sms / ratio(&Rates::tflops);
    case Unit::heat:
      return ratio(&Rates::tflops) / ratio(&Rates::watts);
    case Unit::chip_rate:
      return ratio(&Rates::memory);
    case Unit::sm_rate:
      return ratio(&Rates::memory) / sms;
    default:
      return 1;
  }
}

}  // namespace

const Card& fitted_card() { return *gpu::find_card("h200"); }

Coefficients on_card(const Card& card, Coefficients fitted) {
  const Card& base = fitted_card();
  for (const Coefficient& each : kCoefficients) fitted.*each.value *= factor(each.unit, card, base);
  return fitted;
}

}  // namespace gemmsmith::hopper
