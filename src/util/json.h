// JSON files that people write, read so that every complaint names its place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith {

constexpr std::size_t kMaxJsonBytes = std::size_t{16} << 20;
constexpr int kMaxJsonDepth = 32;

enum class Dialect {
  /// A key may not be repeated.
  strict,
  /// As Python reads it: the last of a repeated key holds, and Infinity and NaN may be bare.
  python,
};

/// A value within a file. An accessor throws `Error` if the value is of another kind.
class JsonValue {
 public:
  /// Takes a byte-order mark and comments. Throws `Error` for anything past the limits above.
  static JsonValue read(const std::filesystem::path& file, Dialect dialect = Dialect::strict,
                        std::size_t max_bytes = kMaxJsonBytes);
  /// Likewise, for text that came from the place `name`.
  static JsonValue parse(const std::string& name, std::string text,
                         Dialect dialect = Dialect::strict);

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_text() const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<JsonValue> items(std::size_t most) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// Nothing if the key is absent or null.
  [[nodiscard]] std::optional<JsonValue> find(const std::string& key) const;

  /// As JSON.
  [[nodiscard]] std::string dump() const;

  /// Such as `config.json: text_config.hidden_size`.
  [[nodiscard]] std::string place() const;
  /// Throws "<place> is <value>. <remedy>".
  [[noreturn]] void reject(std::string_view remedy) const;

 private:
  struct File;
  JsonValue(std::shared_ptr<const File> file, const nlohmann::json& value, std::string path);

  void require_object() const;

  std::shared_ptr<const File> file_;
  const nlohmann::json* value_;
  std::string path_;
};

/// `text` as a JSON string.
std::string json_string(std::string_view text);

}  // namespace gemmsmith
