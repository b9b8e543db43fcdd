// The values of flags. Each parser throws `Error`, naming `flag`, unless it can use all of `text`.
#pragma once

#include <fmt/ranges.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags.h"
#include "gemmsmith/fields.h"
#include "util/fail.h"

namespace gemmsmith::cli {

void parse(std::string_view flag, std::string_view text, int& value);
void parse(std::string_view flag, std::string_view text, std::int64_t& value);
void parse(std::string_view flag, std::string_view text, std::uint64_t& value);
void parse(std::string_view flag, std::string_view text, float& value);
void parse(std::string_view flag, std::string_view text, std::string& value);
void parse(std::string_view flag, std::string_view text, std::filesystem::path& value);
void parse(std::string_view flag, std::string_view text, bool& value);
void parse(std::string_view flag, std::string_view text, Granularity& value);
void parse(std::string_view flag, std::string_view text, Tile& value);
void parse(std::string_view flag, std::string_view text, Packing& value);
void parse(std::string_view flag, std::string_view text, GroupSize& value);

/// "I/N". Shard N is shard 0, so that a job array may count from either.
void parse_shard(std::string_view flag, std::string_view text, PrecompileOptions& options);
/// "2", or "2x1" and "1x2" for blocks along M and along N.
void parse_cluster(std::string_view flag, std::string_view text, Schedule& schedule);

std::vector<std::string_view> split(std::string_view text, char separator);
/// Those of "128x256x64".
std::vector<std::string_view> split_sides(std::string_view text);

template <IsEnum Enum>
void parse(std::string_view flag, std::string_view text, Enum& value) {
  const std::optional<Enum> found = named<Enum>(text);
  if (!found)
    reject("{} is \"{}\". Use one of: {}.", flag, text, fmt::join(names_of<Enum>(), ", "));
  value = *found;
}

template <class T>
void parse(std::string_view flag, std::string_view text, std::vector<T>& values) {
  for (const std::string_view item : split(text, ',')) parse(flag, item, values.emplace_back());
}

template <class T>
void parse(std::string_view flag, std::string_view text, std::optional<T>& value) {
  parse(flag, text, value.emplace());
}

}  // namespace gemmsmith::cli
