#include "cli/values.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <type_traits>

#include "util/environment.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

template <class Number>
void parse_number(std::string_view flag, std::string_view text, Number& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc::result_out_of_range) {
    using Limits = std::numeric_limits<Number>;
    if constexpr (Limits::is_integer) {
      reject("{} has {}, which is out of range. Give a number from 0 to {}.", flag, text,
             Limits::max());
    } else {
      reject("{} has {}, which a float cannot hold. Give 0, or a magnitude from {:.2g} to {:.2g}.",
             flag, text, Limits::min(), Limits::max());
    }
  }
  if (error != std::errc{} || stop != end) {
    reject("{} has \"{}\". Give a {}number.", flag, text,
           std::is_integral_v<Number> ? "whole " : "");
  }
}

std::vector<std::string_view> split_at_any(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; at <= text.size(); at += parts.back().size() + 1) {
    parts.push_back(text.substr(at, text.find_first_of(separators, at) - at));
  }
  return parts;
}

std::vector<int> parse_sides(std::string_view flag, std::string_view text) {
  std::vector<int> sides;
  for (const std::string_view side : split_sides(text)) parse(flag, side, sides.emplace_back());
  return sides;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  return split_at_any(text, {&separator, 1});
}

std::vector<std::string_view> split_sides(std::string_view text) {
  return split_at_any(text, "xX");
}

void parse(std::string_view flag, std::string_view text, int& value) {
  parse_number(flag, text, value);
}

void parse(std::string_view flag, std::string_view text, std::int64_t& value) {
  parse_number(flag, text, value);
  if (value < 0) reject("{} has {}. It must be 0 or more.", flag, value);
}

void parse(std::string_view flag, std::string_view text, std::uint64_t& value) {
  parse_number(flag, text, value);
}

void parse(std::string_view flag, std::string_view text, float& value) {
  parse_number(flag, text, value);
}

void parse(std::string_view flag, std::string_view text, std::string& value) {
  if (text.empty()) reject("{} is empty. Give it a value, or leave it out.", flag);
  value = text;
}

void parse(std::string_view flag, std::string_view text, std::filesystem::path& value) {
  std::string path;
  parse(flag, text, path);
  value = expand_home(path);
}

void parse(std::string_view /*flag*/, std::string_view text, bool& value) { value = text == "1"; }

// As for --scaling, a block of activations is 1x128.
void parse(std::string_view flag, std::string_view text, Granularity& value) {
  parse<Granularity>(flag, lower_case(text) == "block" ? "block_1x128" : text, value);
}

void parse(std::string_view flag, std::string_view text, Tile& value) {
  if (split_sides(text).size() != 3) {
    reject("{} is \"{}\". Give MxNxK, such as 128x256x64.", flag, text);
  }
  const std::vector<int> sides = parse_sides(flag, text);
  value = {sides[0], sides[1], sides[2]};
}

void parse(std::string_view flag, std::string_view text, Packing& value) {
  const std::string lower = lower_case(text);
  const auto words = split(lower == "mxfp4"   ? "e2m1,32,e8m0"
                           : lower == "nvfp4" ? "e2m1,16,e4m3"
                                              : std::string_view(lower),
                           ',');
  parse(flag, words.front(), value.code);
  for (const std::string_view word : std::span(words).subspan(1)) {
    if (word == "zeros") {
      value.zero_points = true;
    } else if (word.find_first_of("0123456789") == 0) {
      parse(flag, word, value.group);
    } else {
      parse(flag, word, value.scale);
    }
  }
}

void parse(std::string_view flag, std::string_view text, GroupSize& value) {
  const std::vector<int> sides = parse_sides(flag, text);
  if ((sides.size() != 1 && sides.size() != 3) || std::ranges::min(sides) < 0) {
    reject("{} has {}. Give a number of rows from 0 up, or MxNxK.", flag, text);
  }
  value = sides.size() == 1 ? GroupSize{sides[0]} : GroupSize{sides[0], sides[1], sides[2]};
}

void parse_shard(std::string_view flag, std::string_view text, PrecompileOptions& options) {
  std::vector<int> parts;
  for (const std::string_view part : split(text, '/')) parse(flag, part, parts.emplace_back());
  if (parts.size() != 2 || parts[0] < 0 || parts[0] > parts[1] || parts[1] < 1) {
    reject("{} is {}. Give I/N with I from 0 to N, such as 3/8.", flag, text);
  }
  options.shard = parts[0] % parts[1];
  options.shards = parts[1];
}

void parse_cluster(std::string_view flag, std::string_view text, Schedule& schedule) {
  const std::vector<int> sides = parse_sides(flag, text);
  if (sides.size() > 2 || (sides.size() == 2 && std::ranges::min(sides) != 1)) {
    reject("{} is {}. A cluster lies along one axis: give 2, 2x1 or 1x2.", flag, text);
  }
  schedule.cluster = std::ranges::max(sides);
  if (sides.front() != sides.back()) schedule.cluster_axis = sides[0] > 1 ? Axis::m : Axis::n;
}

}  // namespace gemmsmith::cli
