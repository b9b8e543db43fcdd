// Looking up the keys of a config.json, which go by several names and lie at several depths.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "util/json.h"

namespace gemmsmith::model {

/// The names of one key, the commonest first.
using Names = std::initializer_list<const char*>;

class Config {
 public:
  /// A key is looked for in each of `scopes` in turn.
  explicit Config(std::vector<JsonValue> scopes) : scopes_(std::move(scopes)) {}

  [[nodiscard]] std::optional<JsonValue> find(Names names) const;
  /// Throws `Error`, naming the key, if it is missing.
  [[nodiscard]] JsonValue need(Names names) const;

  /// From 1 up. Throws `Error` if it is missing and has no `usual` value.
  [[nodiscard]] std::int64_t size(Names names, std::optional<std::int64_t> usual = {}) const;
  /// These three give 0, false and "" for a key that is missing.
  [[nodiscard]] std::int64_t count(Names names) const;
  [[nodiscard]] bool flag(Names names) const;
  /// In lower case.
  [[nodiscard]] std::string word(Names names) const;
  /// Empty if it is missing.
  [[nodiscard]] std::vector<JsonValue> list(Names names, std::size_t most) const;

 private:
  std::vector<JsonValue> scopes_;
};

/// The language model's keys, and then those of the file.
Config text_config(const JsonValue& top);

/// Throws `Error` if it is larger than any size can be.
std::int64_t product(std::initializer_list<std::int64_t> factors);

}  // namespace gemmsmith::model
