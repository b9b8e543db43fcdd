#include "cli/targets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "cli/values.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

struct Chip {
  std::string_view name, target;
  int sms;
};

constexpr auto kChips =
    std::to_array<Chip>({{"h100", "sm_90a", 132},     {"h100-sxm", "sm_90a", 132},
                         {"h100-nvl", "sm_90a", 132}, {"h100-pcie", "sm_90a", 114},
                         {"h200", "sm_90a", 132},     {"gh200", "sm_90a", 132},
                         {"h800", "sm_90a", 132},     {"h800-pcie", "sm_90a", 114},
                         {"h20", "sm_90a", 78},       {"a100", "sm_80", 108},
                         {"a10", "sm_86", 72},        {"a40", "sm_86", 84},
                         {"l4", "sm_89", 58},         {"l40s", "sm_89", 142},
                         {"b200", "sm_100", 148},     {"rtx-pro-6000", "sm_120", 188},
                         {"mi210", "gfx90a", 104},    {"mi250x", "gfx90a", 110},
                         {"mi300x", "gfx942", 304},   {"mi325x", "gfx942", 304},
                         {"mi355x", "gfx950", 256}});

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
  for (const Chip& chip : kChips) {
    if (chip.name == name) return {std::string(chip.target), chip.sms};
    names.push_back(chip.name);
  }
  reject("--chip is \"{}\". Give its number of multiprocessors, or one of: {}.", text,
         fmt::join(names, ", "));
}

}  // namespace

std::vector<Target> resolve_targets(const std::vector<std::string>& targets,
                                    const std::vector<std::string>& chips) {
  std::vector<Target> all;
  const auto add = [&all](const Target& target) {
    if (std::ranges::count(all, target) == 0) all.push_back(target);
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
      if (fits(target)) add({target, chip.sms});
    }
  }
  for (const std::string& target : targets) {
    if (std::ranges::count(all, target, &Target::name) == 0) add({target});
  }
  if (all.empty()) add({});
  return all;
}

}  // namespace gemmsmith::cli
