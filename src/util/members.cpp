#include "util/members.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <utility>

#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {
namespace {

// The command line's words for some keys.
constexpr auto kFlagNames =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"dtype", "a"},
                                                                  {"dtype", "type"},
                                                                  {"dtype", "q"},
                                                                  {"b_dtype", "b"},
                                                                  {"out_dtype", "d"},
                                                                  {"bias_dtype", "bias"},
                                                                  {"max_m", "m"},
                                                                  {"threads", "max_threads"}});

}  // namespace

std::size_t edit_distance(std::string_view x, std::string_view y, bool to_any_part) {
  std::vector<std::size_t> row(y.size() + 1);
  if (!to_any_part) std::iota(row.begin(), row.end(), 0);
  for (const char letter : x) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == y[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return to_any_part ? std::ranges::min(row) : row.back();
}

std::string suggestion(std::string_view word, std::span<const std::string_view> names) {
  constexpr std::size_t kLongest = 64;
  std::string lower = lower_case(word.substr(0, kLongest));
  for (const auto& [flag, key] : kFlagNames) {
    if (flag == lower && std::ranges::count(names, key) > 0) lower = key;
  }
  const auto distance = [&](std::string_view name) { return edit_distance(lower, name); };
  const std::string_view nearest = std::ranges::min(names, {}, distance);
  if (2 * distance(nearest) <= lower.size()) return fmt::format("Did you mean \"{}\"?", nearest);
  return fmt::format("Use one of: {}.", fmt::join(names, ", "));
}

Members::Members(JsonValue object) : object_(std::move(object)) {
  for (const std::string& key : object_.keys()) {
    if (const auto [other, fresh] = untaken_.emplace(lower_case(key), key); !fresh) {
      reject("{} has both {:.60} and {:.60}. Keep one.", object_.place(),
             json_string(other->second), json_string(key));
    }
  }
}

std::optional<JsonValue> Members::take(std::string_view key) {
  known_.push_back(key);
  const auto found = untaken_.find(key);
  if (found == untaken_.end()) return std::nullopt;
  return object_.find(untaken_.extract(found).mapped());
}

std::optional<JsonValue> Members::need(std::string_view key) {
  std::optional<JsonValue> value = take(key);
  if (!value) missing_.push_back(key);
  return value;
}

void Members::need_version(int ours) {
  const std::optional<JsonValue> version = need("version");
  if (version && version->integer(1, std::numeric_limits<int>::max()) != ours) {
    version->reject(fmt::format("This release reads version {}. Use a newer gemmsmith.", ours));
  }
}

void Members::finish() const {
  if (!untaken_.empty()) {
    const std::string& key = untaken_.begin()->second;
    reject("{} has the unknown key {:.60}. {}", object_.place(), json_string(key),
           suggestion(key, known_));
  }
  if (!missing_.empty()) {
    reject("{} lacks the key \"{}\". Add it{}.", object_.place(), missing_.front(),
           missing_.front() == "version" ? ": \"version\": 1" : "");
  }
}

}  // namespace gemmsmith
