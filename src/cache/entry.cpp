#include "cache/entry.h"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

#include <bit>
#include <cstdint>
#include <cstring>

namespace gemmsmith {
namespace {

static_assert(std::endian::native == std::endian::little, "integers are stored as they lie");

using Hash = std::array<char, 16>;

constexpr std::string_view kMagicAndVersion("GEMMSMTH\1\0\0\0", 12);
constexpr std::size_t kHeaderBytes = kMagicAndVersion.size() + sizeof(Hash);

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

std::string Key::hex() const {
  return fmt::format("{:02x}", fmt::join(std::bit_cast<std::array<std::uint8_t, 16>>(bytes), ""));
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

std::optional<Binary> decode_entry(const Key& key, std::string_view entry) {
  if (entry.size() < kHeaderBytes || !entry.starts_with(kMagicAndVersion)) return std::nullopt;
  const std::string_view checksum = entry.substr(kMagicAndVersion.size(), sizeof(Hash));
  const std::string_view fields = entry.substr(kHeaderBytes);
  const auto code = find_field(fields, "code");
  if (!code || checksum != view(hash(fields)) || find_field(fields, "hash") != view(key.bytes)) {
    return std::nullopt;
  }
  return Binary{.bytes = std::string(*code),
                .compiler = std::string(find_field(fields, "tool").value_or("")),
                .log = std::string(find_field(fields, "logs").value_or(""))};
}

}  // namespace gemmsmith
