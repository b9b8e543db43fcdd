// The GPUs that can be planned for by name.
#pragma once

#include <span>
#include <string_view>

#include "gemmsmith/export.h"

namespace gemmsmith {

/// A data sheet's: GB/s from memory, dense TFLOP/s in bf16, and the power limit.
struct Rates {
  double memory = 0, tflops = 0, watts = 0;

  bool operator==(const Rates&) const = default;
};

struct Card {
  /// `ContextOptions::target` takes either.
  std::string_view name, target;
  int sms = 0;
  /// Zeros where the target's planner takes none from the card.
  Rates rates{};
};

/// Of those with one target and as many multiprocessors, the usual one comes first.
GEMMSMITH_EXPORT std::span<const Card> cards();

}  // namespace gemmsmith
