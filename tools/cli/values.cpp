#include "cli/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <type_traits>
#include <utility>

#include "gemmsmith/fields.h"
#include "util/environment.h"
#include "util/expression.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

constexpr auto kOperands = std::to_array<std::pair<std::string_view, Layout Problem::*>>(
    {{"a", &Problem::a_layout},
     {"b", &Problem::b_layout},
     {"c", &Problem::c_layout},
     {"d", &Problem::d_layout},
     {"scale-a", &Problem::scale_a_layout},
     {"scale-b", &Problem::scale_b_layout},
     {"scale-d", &Problem::scale_d_layout},
     {"bias", &Problem::bias_layout}});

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

template <class Enum>
Enum parse_name(std::string_view flag, std::string_view text) {
  if (const std::optional<Enum> value = named<Enum>(text)) return *value;
  reject("{} is \"{}\". Use one of: {}.", flag, text, fmt::join(names_of<Enum>(), ", "));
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

void parse(std::string_view flag, std::string_view text, Type& value) {
  value = parse_name<Type>(flag, text);
}

void parse(std::string_view flag, std::string_view text, Scaling& value) {
  value = parse_name<Scaling>(flag, text);
}

// As for --scaling, a block of activations is 1x128.
void parse(std::string_view flag, std::string_view text, Granularity& value) {
  value =
      lower_case(text) == "block" ? Granularity::block_1x128 : parse_name<Granularity>(flag, text);
}

void parse(std::string_view flag, std::string_view text, Gating& value) {
  value = parse_name<Gating>(flag, text);
}

void parse(std::string_view flag, std::string_view text, Form& value) {
  value = parse_name<Form>(flag, text);
}

void parse(std::string_view flag, std::string_view text, OnMiss& value) {
  value = parse_name<OnMiss>(flag, text);
}

void parse(std::string_view flag, std::string_view text, Tile& value) {
  if (split_sides(text).size() != 3) {
    reject("{} is \"{}\". Give MxNxK, such as 128x256x64.", flag, text);
  }
  const std::vector<int> sides = parse_sides(flag, text);
  value = {sides[0], sides[1], sides[2]};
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

Layout& layout_named(std::string_view name, Problem& problem) {
  // An epilogue tells its operand B from the matrix b.
  std::vector<Symbol> symbols;
  if (!problem.epilogue.empty()) symbols = parse_expression(problem.epilogue).symbols;
  const bool is_own = std::ranges::count(symbols, name, &Symbol::name) > 0;
  const std::string built_in = is_own ? std::string(name) : lower_case(name);
  for (const auto& [operand, layout] : kOperands) {
    if (operand == built_in) return problem.*layout;
  }
  const auto known = std::ranges::find(problem.operands, name, &NamedOperand::name);
  if (known != problem.operands.end()) return known->layout;
  return problem.operands.emplace_back(NamedOperand{std::string(name)}).layout;
}

}  // namespace gemmsmith::cli
