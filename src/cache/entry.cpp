#include "cache/entry.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

namespace gemmsmith {
namespace {

static_assert(std::endian::native == std::endian::little, "integers are stored as they lie");

using Hash = std::array<char, 16>;

constexpr std::string_view kMagicAndVersion("GEMMSMTH\1\0\0\0", 12);
constexpr std::size_t kHeaderBytes = kMagicAndVersion.size() + sizeof(Hash);

constexpr std::string_view kHexDigits = "0123456789abcdef";

// A field is a tag of four letters, a 64-bit size, and that many bytes.
constexpr std::size_t kTagBytes = 4;
constexpr std::size_t kFieldHeaderBytes = kTagBytes + sizeof(std::uint64_t);

void append_field(std::string& out, std::string_view tag, std::string_view value) {
  const auto size = std::bit_cast<std::array<char, 8>>(std::uint64_t{value.size()});
  out.append(tag).append(size.data(), size.size()).append(value);
}

std::optional<std::string_view> find_field(std::string_view fields, std::string_view tag) {
  while (fields.size() >= kFieldHeaderBytes) {
    std::uint64_t size = 0;
    std::memcpy(&size, &fields[kTagBytes], sizeof(size));
    if (size > fields.size() - kFieldHeaderBytes) break;
    if (fields.starts_with(tag)) return fields.substr(kFieldHeaderBytes, size);
    fields.remove_prefix(kFieldHeaderBytes + size);
  }
  return std::nullopt;
}

std::string text_of(std::string_view fields, std::string_view tag) {
  return std::string(find_field(fields, tag).value_or(""));
}

Hash hash(std::string_view bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::bit_cast<Hash>(canonical);
}

std::string_view view(const Hash& hash) { return {hash.data(), hash.size()}; }

std::string key_fields(const Source& source) {
  std::string fields;
  append_field(fields, "name", source.name);
  append_field(fields, "arch", source.architecture);
  for (const std::string& option : source.options) append_field(fields, "optn", option);
  append_field(fields, "text", source.text);
  return fields;
}

}  // namespace

Key::Key(const Source& source) : bytes(hash(key_fields(source))) {}

std::optional<Key> Key::parse(std::string_view hex) {
  Key key;
  if (hex.size() != 2 * key.bytes.size() ||
      hex.find_first_not_of(kHexDigits) != std::string_view::npos) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < key.bytes.size(); ++i) {
    key.bytes[i] =
        static_cast<char>(kHexDigits.find(hex[2 * i]) * 16 + kHexDigits.find(hex[2 * i + 1]));
  }
  return key;
}

std::string Key::hex() const {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const unsigned char byte : bytes) {
    text.push_back(kHexDigits[byte / 16]);
    text.push_back(kHexDigits[byte % 16]);
  }
  return text;
}

std::string encode_entry(const Key& key, const Source& source, const Binary& binary) {
  std::string entry(kMagicAndVersion);
  entry.resize(kHeaderBytes);
  append_field(entry, "hash", view(key.bytes));
  append_field(entry, "name", source.name);
  append_field(entry, "arch", source.architecture);
  append_field(entry, "tool", binary.compiler);
  append_field(entry, "logs", binary.log);
  append_field(entry, "code", binary.bytes);
  const Hash checksum = hash(std::string_view(entry).substr(kHeaderBytes));
  entry.replace(kMagicAndVersion.size(), checksum.size(), view(checksum));
  return entry;
}

std::optional<Binary> decode_entry(const Key& key, std::string entry) {
  const std::string_view all = entry;
  if (all.size() < kHeaderBytes || !all.starts_with(kMagicAndVersion)) return std::nullopt;
  const std::string_view checksum = all.substr(kMagicAndVersion.size(), sizeof(Hash));
  const std::string_view fields = all.substr(kHeaderBytes);
  const auto code = find_field(fields, "code");
  if (!code || checksum != view(hash(fields)) || find_field(fields, "hash") != view(key.bytes)) {
    return std::nullopt;
  }
  Binary binary{.bytes = {}, .compiler = text_of(fields, "tool"), .log = text_of(fields, "logs")};
  // The code is most of the entry, and keeps its memory.
  entry.erase(0, code->data() - all.data()).resize(code->size());
  binary.bytes = std::move(entry);
  return binary;
}

Source describe_entry(std::string_view entry) {
  const std::string_view fields = entry.substr(std::min(kHeaderBytes, entry.size()));
  return {.name = text_of(fields, "name"),
          .text = {},
          .architecture = text_of(fields, "arch"),
          .options = {}};
}

}  // namespace gemmsmith
