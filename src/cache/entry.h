// The cache's key and stored format, which docs/cache.md specifies. Both are frozen.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "compile/source.h"

namespace gemmsmith {

/// A 128-bit hash of a `Source`.
struct Key {
  explicit Key(const Source& source);
  /// Nothing unless `hex` is what `hex()` gives for some key.
  static std::optional<Key> parse(std::string_view hex);
  bool operator<(const Key& other) const { return bytes < other.bytes; }
  [[nodiscard]] std::string hex() const;

  std::array<char, 16> bytes{};

 private:
  Key() = default;
};

std::string encode_entry(const Key& key, const Source& source, const Binary& binary);

/// Nothing if `entry` is damaged, of another version, or another key's.
std::optional<Binary> decode_entry(const Key& key, std::string entry);

/// What an entry tells of its source: the name and the architecture.
Source describe_entry(std::string_view entry);

}  // namespace gemmsmith
