// Which card a plan is made for.
#pragma once

#include <string_view>
#include <vector>

#include "gemmsmith/cards.h"

namespace gemmsmith::gpu {

/// Null if there is none.
const Card* find_card(std::string_view name);

/// `card`, with more multiprocessors or fewer of the same kind.
Card resized(Card card, int sms);

/// The one with `sms` that `model` names, such as "NVIDIA H200", or else the usual one.
Card card_of(std::string_view target, int sms, std::string_view model = "");

/// `card`, and all with as many multiprocessors whose rates differ.
std::vector<Card> kin_of(const Card& card);

}  // namespace gemmsmith::gpu
