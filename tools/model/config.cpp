#include "model/config.h"

#include <fmt/ranges.h>

#include "gemmsmith/problem.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::model {

std::optional<JsonValue> Config::find(Names names) const {
  for (const JsonValue& scope : scopes_) {
    for (const char* name : names) {
      if (auto value = scope.find(name)) return value;
    }
  }
  return std::nullopt;
}

JsonValue Config::need(Names names) const {
  if (auto value = find(names)) return *value;
  const std::string others =
      names.size() > 1 ? fmt::format(" (or {})", fmt::join(names.begin() + 1, names.end(), ", "))
                       : "";
  reject("{} lacks the key \"{}\"{}. Add it, or record a manifest.", scopes_.front().place(),
         *names.begin(), others);
}

std::int64_t Config::size(Names names, std::optional<std::int64_t> usual) const {
  return usual && !find(names) ? *usual : need(names).integer(1, kMaxSize);
}

std::int64_t Config::count(Names names) const {
  const std::optional<JsonValue> value = find(names);
  return value ? value->integer(0, kMaxSize) : 0;
}

bool Config::flag(Names names) const {
  const std::optional<JsonValue> value = find(names);
  return value && value->boolean();
}

std::string Config::word(Names names) const {
  const std::optional<JsonValue> value = find(names);
  return value ? lower_case(value->text()) : "";
}

std::vector<JsonValue> Config::list(Names names, std::size_t most) const {
  const std::optional<JsonValue> value = find(names);
  return value ? value->items(most) : std::vector<JsonValue>{};
}

Config text_config(const JsonValue& top) {
  const std::optional<JsonValue> nested =
      Config({top}).find({"text_config", "llm_config", "language_config"});
  return nested ? Config({*nested, top}) : Config({top});
}

std::int64_t product(std::initializer_list<std::int64_t> factors) {
  std::int64_t result = 1;
  for (const std::int64_t factor : factors) {
    if (__builtin_mul_overflow(result, factor, &result) || result > kMaxSize) {
      reject(
          "a layer has a size of {}, past the limit of {}. Check the model's sizes and "
          "--max-tokens.",
          fmt::join(factors, " x "), kMaxSize);
    }
  }
  return result;
}

}  // namespace gemmsmith::model
