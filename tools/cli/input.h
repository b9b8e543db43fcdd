// An operand given as FILE[:TENSOR].
#pragma once

#include <filesystem>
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

}  // namespace gemmsmith::cli
