// An operand given as FILE[:TENSOR].
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cli/safetensors.h"

namespace gemmsmith::cli {

struct Input {
  /// Such as "--b".
  std::string flag{};
  std::filesystem::path path{};
  Tensor tensor{};

  /// Such as "--b (BF16 [1536, 576])".
  [[nodiscard]] std::string label() const;
};

/// Both the path and the tensor's name may hold colons. A file's only tensor needs no name.
Input open_input(std::string flag, std::string_view argument);

/// The type of an operand: its file's, which a flag may repeat, or sharpen from f32 to tf32.
std::optional<Type> settle_type(const Input* input, std::optional<Type> asked,
                                std::string_view flag);

/// Throws `Error` if writing `out` would replace the input's file.
void require_spared(const Input& input, const std::filesystem::path& out);

}  // namespace gemmsmith::cli
