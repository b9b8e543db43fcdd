// What a checkpoint's `quantization_config` adds to what a layer's tensors say of themselves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "util/json.h"

namespace gemmsmith::packer {

/// What one scale covers, with 0 for a whole side.
struct Cover {
  std::int64_t rows = 0, columns = 0;
};

/// One way in which the checkpoint's layers are quantised.
struct Scheme {
  int bits = 0;
  Cover cover;
  bool is_integer = false, symmetric = true;
};

class Config {
 public:
  explicit Config(const std::string& text);

  /// In lower case, such as "gptq". Empty if it is not stated.
  [[nodiscard]] std::string method() const;
  /// Likewise, the method's layout of tensors, such as "gptq_v2" or "gemm".
  [[nodiscard]] std::string layout() const;
  /// That of GPTQ or AWQ. It is symmetric only if the config says so of every layer.
  [[nodiscard]] Scheme only_scheme() const;
  /// Those of compressed-tensors, or of FP8 in blocks.
  [[nodiscard]] std::vector<Scheme> schemes() const;
  [[nodiscard]] bool is_from_gptqmodel() const;

 private:
  /// The first of the names that one setting has had.
  [[nodiscard]] std::optional<JsonValue> find(std::initializer_list<const char*> keys) const;
  [[nodiscard]] std::string word(std::initializer_list<const char*> keys) const;

  JsonValue json_;
};

}  // namespace gemmsmith::packer
