#include "format/request.h"

#include <cmath>
#include <concepts>

#include "core/validate.h"
#include "util/fail.h"

namespace gemmsmith {
namespace {

// Its members see each other, whatever their order.
struct Reader {
  static void read(const JsonValue& json, bool& value) { value = json.boolean(); }
  static void read(const JsonValue& json, std::string& value) { value = json.text(); }
  static void read(const JsonValue& json, std::int64_t& value) {
    value = json.integer(0, kMaxSpan);
  }
  static void read(const JsonValue& json, int& value) {
    value = static_cast<int>(json.integer(0, kMaxSize));
  }

  template <std::floating_point Real>
  static void read(const JsonValue& json, Real& value) {
    value = static_cast<Real>(json.real());
    if (!std::isfinite(value)) json.reject("Give a number that a float can hold.");
  }

  template <IsEnum T>
  static void read(const JsonValue& json, T& value) {
    const std::optional<T> found = json.is_text() ? named<T>(json.text()) : std::nullopt;
    if (!found) json.reject(suggestion(json.is_text() ? json.text() : "", names_of<T>()));
    value = *found;
  }

  static void read(const JsonValue& json, Range& range) {
    if (!json.is_list()) {
      range = json.integer(0, kMaxSize);
      return;
    }
    const std::vector<JsonValue> ends = json.items(kLongestList);
    if (ends.size() != 2) json.reject("Give one size, or a range such as [0, 8192].");
    range = {ends[0].integer(0, kMaxSize), ends[1].integer(0, kMaxSize)};
    if (range.min > range.max) json.reject("Give the smaller bound first.");
  }

  static void read(const JsonValue& json, Tile& tile) {
    std::vector<int> sides;
    if (json.is_list()) read(json, sides);
    if (sides.size() != 3) json.reject("Give M, N and K, such as [128, 256, 64].");
    tile = {sides[0], sides[1], sides[2]};
  }

  template <class T>
  static void read(const JsonValue& json, std::optional<T>& value) {
    read(json, value.emplace());
  }

  template <class T>
  static void read(const JsonValue& json, std::vector<T>& values) {
    for (const JsonValue& item : json.items(kLongestList)) read(item, values.emplace_back());
  }

  template <HasFields Struct>
  static void read(const JsonValue& json, Struct& value) {
    Members members(json);
    take_fields(members, value);
    members.finish();
  }

  template <class Struct>
  static void take_fields(Members& members, Struct& value) {
    for_each_field<Struct>([&](const auto& field) {
      const auto json = field.required ? members.need(field.name) : members.take(field.name);
      if (json) read(*json, value.*field.member);
    });
  }

  static constexpr std::size_t kLongestList = kMaxOperands;
};

decltype(Request::problem) problem_of_kind(const JsonValue& json) {
  const std::string kind = lower_case(json.text());
  if (kind == kKinds[0]) return Problem{};
  if (kind == kKinds[1]) return ConvProblem{};
  if (kind == kKinds[2]) return QuantizerProblem{};
  if (kind == kKinds[3]) return NormProblem{};
  if (kind == kKinds[4]) return ChainProblem{};
  if (kind == kKinds[5]) return MoeProblem{};
  json.reject(suggestion(kind, kKinds));
}

// Puts the object's place before the message of a failed check.
void check_at(const JsonValue& object, const auto& check) {
  try {
    check();
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", object.place(), error.what());
  }
}

}  // namespace

Request validated(const Request& request) { return Signature(request).request(); }

Request read_request(const JsonValue& object, Members& members) {
  Request request;
  if (const auto name = members.take("name")) request.name = name->text();
  if (const auto kind = members.take("kind")) request.problem = problem_of_kind(*kind);
  std::visit([&](auto& problem) { Reader::take_fields(members, problem); }, request.problem);
  Reader::take_fields(members, request.options);
  members.finish();
  check_at(object, [&] { validated(request); });
  return request;
}

Winner read_winner(const JsonValue& object) {
  Winner winner;
  Reader::read(object, winner);
  check_at(object, [&] { validate(Options{.schedule = winner.schedule}); });
  return winner;
}

}  // namespace gemmsmith
