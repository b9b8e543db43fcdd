// The spellings of enumerators that people may write, in flags and in files.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gemmsmith/context.h"
#include "util/text.h"

namespace gemmsmith {

constexpr std::string_view name(Axis axis) { return axis == Axis::m ? "m" : "n"; }

constexpr Type last_of(Type) { return int32; }
constexpr Scaling last_of(Scaling) { return Scaling::block_1x128; }
constexpr Granularity last_of(Granularity) { return Granularity::block_128x128; }
constexpr Form last_of(Form) { return Form::masked; }
constexpr Extent last_of(Extent) { return Extent::matrix; }
constexpr Gating last_of(Gating) { return Gating::interleaved; }
constexpr OnMiss last_of(OnMiss) { return OnMiss::fail; }
constexpr Axis last_of(Axis) { return Axis::n; }

/// In the order of the enumeration.
template <class Enum>
std::vector<std::string_view> names_of() {
  std::vector<std::string_view> names;
  for (int i = 0; i <= static_cast<int>(last_of(Enum{})); ++i) names.push_back(name(Enum{i}));
  return names;
}

/// In any letter case. A type may also go by PyTorch's name.
template <class Enum>
std::optional<Enum> named(std::string_view text) {
  const std::string lower = lower_case(text);
  if constexpr (std::is_same_v<Enum, Type>) {
    constexpr auto kAliases =
        std::to_array<std::pair<std::string_view, Type>>({{"fp32", f32},
                                                          {"float32", f32},
                                                          {"bfloat16", bf16},
                                                          {"fp16", f16},
                                                          {"float16", f16},
                                                          {"fp8", e4m3},
                                                          {"float8_e4m3fn", e4m3},
                                                          {"float8_e5m2", e5m2},
                                                          {"i8", int8},
                                                          {"i32", int32}});
    for (const auto& [alias, type] : kAliases) {
      if (alias == lower) return type;
    }
  }
  const std::vector<std::string_view> names = names_of<Enum>();
  const auto found = std::ranges::find(names, lower);
  if (found == names.end()) return std::nullopt;
  return Enum{static_cast<int>(found - names.begin())};
}

}  // namespace gemmsmith
