// Reading and writing safetensors files: an 8-byte length, a JSON header, and the tensors' bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith::cli {

using Shape = std::vector<std::int64_t>;

/// Row-major, and not necessarily aligned.
struct Tensor {
  /// The format's spelling, such as "BF16".
  std::string dtype{};
  Shape shape{};
  std::span<const std::byte> bytes{};
  /// Keeps `bytes` alive.
  std::shared_ptr<const void> owner{};
};

using Tensors = std::map<std::string, Tensor>;

/// Such as "[16, 56]".
std::string to_string(const Shape& shape);

std::optional<Type> type_of(std::string_view dtype);
std::string dtype_of(Type type);

/// The tensors point into `file`. Throws `Error`, which names the file `label`, if it is malformed.
Tensors parse_safetensors(std::span<const std::byte> file, std::string_view label);

/// Maps the file, so only the tensors that are used are ever read.
Tensors read_safetensors(const std::filesystem::path& path);

/// `path` holds either what it held before, or all of the new file.
void write_safetensors(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace gemmsmith::cli
