// The members of a JSON object in one of our own formats, where every key must mean something.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/json.h"

namespace gemmsmith {

/// Keys match in any letter case.
class Members {
 public:
  explicit Members(JsonValue object);

  /// Nothing if it is absent or null. `key` must outlive this.
  std::optional<JsonValue> take(std::string_view key);
  /// Likewise, but `finish` throws if there is nothing.
  std::optional<JsonValue> need(std::string_view key);
  /// Needs the key "version", and throws at once if it is not `ours`.
  void need_version(int ours);

  /// Throws for a key that nobody asked for, and only then for one that is missing: the first is
  /// likely a misspelling of the second.
  void finish() const;

 private:
  JsonValue object_;
  /// As the file spells them, by their lower case.
  std::map<std::string, std::string, std::less<>> untaken_;
  std::vector<std::string_view> known_, missing_;
};

/// The fewest edits that turn `x` into `y`, or into some part of it.
std::size_t edit_distance(std::string_view x, std::string_view y, bool to_any_part = false);

/// "Did you mean x?" if `word` is close to one of `names`, or else "Use one of: ...".
std::string suggestion(std::string_view word, std::span<const std::string_view> names);

}  // namespace gemmsmith
