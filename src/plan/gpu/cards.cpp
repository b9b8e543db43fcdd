#include "plan/gpu/cards.h"

#include <algorithm>
#include <array>
#include <string>

#include "util/text.h"

namespace gemmsmith {

std::span<const Card> cards() {
  constexpr Rates kH100{3350, 989, 700}, kH200{4800, 989, 700}, kPcie{2000, 756, 350};
  static constexpr auto kCards = std::to_array<Card>({
      {"h100", "sm_90a", 132, kH100},
      {"h100-sxm", "sm_90a", 132, kH100},
      {"h100-nvl", "sm_90a", 132, {3900, 835, 400}},
      {"h100-pcie", "sm_90a", 114, kPcie},
      {"h200", "sm_90a", 132, kH200},
      {"gh200", "sm_90a", 132, kH200},
      {"h800", "sm_90a", 132, kH100},
      {"h800-pcie", "sm_90a", 114, kPcie},
      {"h20", "sm_90a", 78, {4000, 148, 400}},
      {"a100", "sm_80", 108},
      {"a10", "sm_86", 72},
      {"a40", "sm_86", 84},
      {"l4", "sm_89", 58},
      {"l40s", "sm_89", 142},
      {"b200", "sm_100", 148},
      {"rtx-pro-6000", "sm_120", 188},
      {"mi210", "gfx90a", 104},
      {"mi250x", "gfx90a", 110},
      {"mi300x", "gfx942", 304},
      {"mi325x", "gfx942", 304},
      {"mi355x", "gfx950", 256},
  });
  return kCards;
}

namespace gpu {

const Card* find_card(std::string_view name) {
  const auto found = std::ranges::find(cards(), name, &Card::name);
  return found != cards().end() ? &*found : nullptr;
}

Card resized(Card card, int sms) {
  const double share = 1.0 * sms / card.sms;
  card.sms = sms;
  card.rates.tflops *= share;
  card.rates.watts *= share;
  return card;
}

Card card_of(std::string_view target, int sms, std::string_view model) {
  std::string words = lower_case(model);
  std::ranges::replace(words, ' ', '-');
  const Card* best = nullptr;
  for (const Card& card : cards()) {
    const bool is_named = words.find(card.name) != std::string::npos;
    if (card.target == target && card.sms == sms && (best == nullptr || is_named)) best = &card;
  }
  if (best != nullptr) return *best;
  const auto usual = std::ranges::find(cards(), target, &Card::target);
  return usual != cards().end() ? resized(*usual, sms) : Card{"", target, sms};
}

std::vector<Card> kin_of(const Card& card) {
  std::vector<Card> kin{card};
  for (const Card& x : cards()) {
    const bool is_new = std::ranges::count(kin, x.rates, &Card::rates) == 0;
    if (x.target == card.target && x.sms == card.sms && is_new) kin.push_back(x);
  }
  return kin;
}

}  // namespace gpu
}  // namespace gemmsmith
