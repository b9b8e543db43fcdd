// Sizes as people write them.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith {

/// "4096", "500M", "1.5GiB" or "unlimited", in either case. Every unit is a power of 1024.
inline std::int64_t parse_byte_size(std::string_view field, std::string_view text) {
  const std::string lower = lower_case(text);
  if (lower == "unlimited") return INT64_MAX;

  double size = -1;
  const char* end = lower.data() + lower.size();
  std::string_view unit(std::from_chars(lower.data(), end, size, std::chars_format::fixed).ptr,
                        end);
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  if (const auto power = std::string_view("kmgt").find(unit.empty() ? ' ' : unit.front());
      power != std::string_view::npos) {
    size *= static_cast<double>(std::int64_t{1024} << (10 * power));
    unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  }
  if (!(size >= 0 && size < 0x1p63) || !(unit.empty() || unit == "b")) {
    reject("{} is \"{}\". Give a size such as 500M or 4G, or unlimited.", field, text);
  }
  return static_cast<std::int64_t>(size);
}

/// Such as "512 B" or "1.5 MiB".
inline std::string format_byte_size(std::int64_t bytes) {
  if (bytes == INT64_MAX) return "unlimited";
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGT";
  while (size >= 1024 && units.size() > 1) {
    size /= 1024;
    units.remove_prefix(1);
  }
  return fmt::format("{:.1f} {}iB", size, units.front());
}

}  // namespace gemmsmith
