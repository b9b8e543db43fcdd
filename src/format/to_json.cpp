// The public structs as JSON, written by the table of fields.
#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "format/request.h"
#include "gemmsmith/fields.h"

namespace gemmsmith {
namespace {

using Json = nlohmann::ordered_json;

// A plain conversion would turn 0.1 into 0.10000000149011612.
double with_same_digits(float value) {
  const std::string digits = fmt::to_string(value);
  double wide = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

template <class T>
Json json_of(const T& value, Defaults defaults) {
  if constexpr (std::is_same_v<T, Range>) {
    return value.min == value.max ? Json(value.max) : Json{value.min, value.max};
  } else if constexpr (std::is_same_v<T, Tile>) {
    return {value.m, value.n, value.k};
  } else if constexpr (std::is_same_v<T, float>) {
    return with_same_digits(value);
  } else if constexpr (IsEnum<T>) {
    return name(value);
  } else if constexpr (IsOptional<T>) {
    return value ? json_of(*value, defaults) : Json();
  } else if constexpr (IsVector<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(json_of(item, defaults));
    return list;
  } else if constexpr (HasFields<T>) {
    Json object = Json::object();
    const T usual{};
    for_each_field<T>([&](const auto& field) {
      if (field.required || defaults == Defaults::keep || field.of(value) != field.of(usual)) {
        object[std::string(field.name)] = json_of(field.of(value), defaults);
      }
    });
    return object;
  } else {
    return value;
  }
}

// The layout with an item on each line, joined into one, has a space after each comma and colon.
std::string one_line(const Json& json) {
  std::string line;
  for (const char c : json.dump(0, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace)) {
    if (c != '\n' || line.back() == ',') line += c == '\n' ? ' ' : c;
  }
  return line;
}

}  // namespace

template <HasFields Struct>
std::string to_json(const Struct& value, Defaults defaults) {
  return one_line(json_of(value, defaults));
}

template GEMMSMITH_EXPORT std::string to_json(const Problem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const ConvProblem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const QuantizerProblem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const NormProblem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const ChainProblem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const MoeProblem&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Schedule&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Options&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Winner&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Kernel&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Counters&, Defaults);
template GEMMSMITH_EXPORT std::string to_json(const Component&, Defaults);

std::string to_json(const Request& request, Defaults defaults) {
  Json object = Json::object();
  if (!request.name.empty()) object["name"] = request.name;
  if (const std::size_t kind = request.problem.index(); kind != 0) object["kind"] = kKinds.at(kind);
  std::visit([&](const auto& x) { object.update(json_of(x, defaults)); }, request.problem);
  object.update(json_of(request.options, defaults));
  return one_line(object);
}

}  // namespace gemmsmith
