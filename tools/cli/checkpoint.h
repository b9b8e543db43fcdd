// Tensors by name, in one safetensors file or in the shards that an index lists.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/safetensors.h"

namespace gemmsmith::cli {

/// The safetensors files and their indexes. None if the folder cannot be read.
std::vector<std::filesystem::path> checkpoint_files_in(const std::filesystem::path& folder);

class Checkpoint {
 public:
  /// `path` is a safetensors file, an index, or a folder that holds one. No shard is opened yet.
  explicit Checkpoint(const std::filesystem::path& path);

  /// The file or the index.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// That, and every shard.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
  /// In order.
  [[nodiscard]] std::vector<std::string> names() const;
  /// `name` is one of those.
  [[nodiscard]] Tensor tensor(const std::string& name) const;
  /// Opens every shard.
  [[nodiscard]] Tensors tensors() const;

 private:
  std::filesystem::path path_;
  /// A file has the first, and an index the second, in which each tensor has its shard's name.
  Tensors tensors_;
  std::map<std::string, std::string> shards_;
};

}  // namespace gemmsmith::cli
