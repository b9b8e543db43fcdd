// A file to which many processes add, each by reading it and writing it anew.
#pragma once

#include <filesystem>
#include <string_view>

#include "util/file.h"

namespace gemmsmith {

/// Keeps other writers waiting for as long as it lives. Readers need none.
class SharedFile {
 public:
  /// Throws `Error` if `path` is a folder or a device.
  explicit SharedFile(const std::filesystem::path& path);

  /// Or absent.
  [[nodiscard]] bool is_empty() const;
  void replace(std::string_view text) const;

 private:
  std::filesystem::path path_;
  FileLock lock_;
};

}  // namespace gemmsmith
