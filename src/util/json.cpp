#include "util/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "util/fail.h"
#include "util/file.h"
#include "util/lfs.h"

namespace gemmsmith {
namespace {

using nlohmann::json;

std::string read_text(const std::string& file, std::size_t max_bytes) {
  auto [text, error] = InputFile(file, AT_FDCWD, 0, InputFile::Pipes::read).read(max_bytes);
  if (error == std::errc::file_too_large) {
    reject("{} is larger than the limit of {} MiB. Check that it is the right file.", file,
           max_bytes >> 20);
  }
  if (error) reject("cannot read {}: {}.", file, error.message());
  reject_lfs_pointer(file, text);
  // The parser would take a zero byte for the end.
  if (text.find('\0') != std::string::npos) {
    reject("{} holds zero bytes, as UTF-16 and binary files do. Save it as UTF-8 JSON.", file);
  }
  return std::move(text);
}

std::string quote_non_finite_numbers(std::string_view text) {
  std::string quoted;
  for (bool in_string = false; !text.empty();) {
    std::size_t length = in_string && text.front() == '\\' ? 2 : 1;
    in_string ^= text.front() == '"';
    std::string_view quote;
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (in_string || !text.starts_with(word)) continue;
      length = word.size();
      quote = "\"";
    }
    quoted.append(quote).append(text.substr(0, length)).append(quote);
    text.remove_prefix(std::min(length, text.size()));
  }
  return quoted;
}

// A pass of its own that keeps no value: a parser with a callback takes quadratic time to keep any.
void check_structure(const std::string& file, const std::string& text, Dialect dialect) {
  using Event = json::parse_event_t;
  std::vector<std::set<std::string>> open_objects;
  const auto check = [&](int depth, Event event, const json& value) {
    if (depth > kMaxJsonDepth) {
      reject("{} nests deeper than the limit of {} levels. Check that it is the right file.", file,
             kMaxJsonDepth);
    }
    if (event == Event::object_start) open_objects.emplace_back();
    if (event == Event::object_end) open_objects.pop_back();
    if (event == Event::key && dialect == Dialect::strict &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      reject("{} has the key {:.60} twice in one object. Keep one.", file, value.dump());
    }
    return event == Event::object_start || event == Event::array_start || event == Event::key;
  };
  std::ignore = json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

}  // namespace

struct JsonValue::File {
  std::string name;
  json root;
};

JsonValue::JsonValue(std::shared_ptr<const File> file, const json& value, std::string path)
    : file_(std::move(file)), value_(&value), path_(std::move(path)) {}

JsonValue JsonValue::read(const std::filesystem::path& file, Dialect dialect,
                          std::size_t max_bytes) {
  return parse(file, read_text(file, max_bytes), dialect);
}

JsonValue JsonValue::parse(const std::string& name, std::string text, Dialect dialect) {
  if (dialect == Dialect::python) text = quote_non_finite_numbers(text);
  try {
    check_structure(name, text, dialect);
    const auto parsed = std::make_shared<const File>(File{
        name, json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true)});
    return {parsed, parsed->root, ""};
  } catch (const json::exception& error) {
    // The message starts with the exception's number, in brackets.
    const std::string_view message = error.what();
    gemmsmith::reject("{} is not valid JSON: {:.300}.", name,
                      message.substr(message.find(']') + 2));
  }
}

bool JsonValue::is_null() const { return value_->is_null(); }
bool JsonValue::is_list() const { return value_->is_array(); }
bool JsonValue::is_text() const { return value_->is_string(); }

bool JsonValue::boolean() const {
  if (!value_->is_boolean()) reject("Give true or false.");
  return value_->get<bool>();
}

double JsonValue::real() const {
  if (!value_->is_number()) reject("Give a number.");
  return value_->get<double>();
}

std::int64_t JsonValue::integer(std::int64_t least, std::int64_t most) const {
  const double number = value_->is_number() ? real() : std::nan("");
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    reject(fmt::format("Give a whole number from {} to {}{}.", least, most,
                       is_text() ? ", not text" : ""));
  }
  return static_cast<std::int64_t>(number);
}

std::string JsonValue::text() const {
  if (!is_text()) reject("Give text, in quotes.");
  return value_->get<std::string>();
}

std::vector<JsonValue> JsonValue::items(std::size_t most) const {
  if (!is_list()) reject("Give a list, in square brackets.");
  if (value_->size() > most) {
    gemmsmith::reject("{} has {} entries. The limit is {}.", place(), value_->size(), most);
  }
  std::vector<JsonValue> items;
  for (const json& item : *value_) {
    items.push_back({file_, item, fmt::format("{}[{}]", path_, items.size())});
  }
  return items;
}

void JsonValue::require_object() const {
  if (!value_->is_object()) reject("Give an object, in braces.");
}

std::vector<std::string> JsonValue::keys() const {
  require_object();
  std::vector<std::string> keys;
  for (const auto& member : value_->items()) keys.push_back(member.key());
  return keys;
}

std::optional<JsonValue> JsonValue::find(const std::string& key) const {
  require_object();
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return JsonValue(file_, *found, path_.empty() ? key : path_ + '.' + key);
}

std::string JsonValue::dump() const { return value_->dump(-1, ' ', /*ensure_ascii=*/true); }

std::string JsonValue::place() const {
  return path_.empty() ? file_->name : fmt::format("{}: {:.200}", file_->name, path_);
}

void JsonValue::reject(std::string_view remedy) const {
  constexpr std::size_t kLongest = 60;
  std::string value = dump();
  if (value.size() > kLongest) value = value.substr(0, kLongest) + "...";
  gemmsmith::reject("{} is {}. {}", place(), value, remedy);
}

std::string json_string(std::string_view text) {
  return json(text).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

}  // namespace gemmsmith
