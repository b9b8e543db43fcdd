// An operand given as FILE[:TENSOR].
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/safetensors.h"

namespace gemmsmith::cli {

struct Input {
  /// Such as "--b".
  std::string flag{};
  Tensor tensor{};

  /// Such as "--b (BF16 [1536, 576])".
  [[nodiscard]] std::string label() const;
};

struct Address {
  std::filesystem::path path;
  std::optional<std::string> name;
};

/// The parts of FILE[:TENSOR].
Address address_of(std::string_view flag, std::string_view argument);
/// A few of `names`, each on a line of its own.
std::string nearest_names(const std::vector<std::string>& names, std::string_view wanted);

/// Both the path and the tensor's name may hold colons. A file's only tensor needs no name.
Input open_input(std::string flag, std::string_view argument);
/// The file that `argument` names, and if that is an index, every shard.
std::vector<std::filesystem::path> files_of_input(std::string_view flag, std::string_view argument);

/// The type of an operand: its file's, which a flag may repeat, or sharpen from f32 to tf32.
std::optional<Type> settle_type(const Input* input, std::optional<Type> asked,
                                std::string_view flag);

}  // namespace gemmsmith::cli
