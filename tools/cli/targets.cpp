#include "cli/targets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

#include "cli/values.h"
#include "gemmsmith/cards.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

Target chip_of(const std::string& text) {
  if (text.find_first_not_of("0123456789") == std::string::npos) {
    Target any;
    parse("--chip", text, any.sms);
    if (any.sms > 0) return any;
  }
  std::string name = lower_case(text);
  std::ranges::replace_if(
      name, [](char c) { return c == ' ' || c == '_'; }, '-');
  std::vector<std::string_view> names;
  for (const Card& card : cards()) {
    if (card.name == name) return {std::string(card.target), card.sms, name};
    names.push_back(card.name);
  }
  reject("--chip is \"{}\". Give its number of multiprocessors, or one of: {}.", text,
         fmt::join(names, ", "));
}

}  // namespace

std::vector<Target> resolve_targets(const std::vector<std::string>& targets,
                                    const std::vector<std::string>& chips) {
  std::vector<Target> all;
  const auto add = [&all](const Target& target) {
    const auto is_kin = [&](const Target& x) {
      return x.name == target.name && x.sms == target.sms;
    };
    if (std::ranges::none_of(all, is_kin)) all.push_back(target);
  };
  for (const std::string& text : chips) {
    const Target chip = chip_of(text);
    const auto fits = [&](const std::string& x) {
      return chip.name.empty() ? x != "cpu" : x == chip.name;
    };
    if (targets.empty()) {
      add(chip);
    } else if (std::ranges::none_of(targets, fits)) {
      reject("--chip is {}, but --target is {}. Add {} to --target.", text, fmt::join(targets, ","),
             chip.name.empty() ? "a GPU" : chip.name);
    }
    for (const std::string& target : targets) {
      if (fits(target)) add({target, chip.sms, chip.card});
    }
  }
  for (const std::string& target : targets) {
    if (std::ranges::count(all, target, &Target::name) == 0) add({target});
  }
  if (all.empty()) add({});
  return all;
}

}  // namespace gemmsmith::cli
