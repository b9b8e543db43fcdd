// A directory of compiled kernels.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cache/entry.h"
#include "cache/file.h"
#include "gemmsmith/context.h"

namespace gemmsmith {

/// Safe to use from many threads and processes at once. Trouble with the disk never throws.
class Cache {
 public:
  /// An empty `directory` means the default, as in `ContextOptions`. Nothing is created yet.
  explicit Cache(const std::filesystem::path& directory);

  /// Writes nothing.
  [[nodiscard]] std::optional<Binary> load(const Key& key) const;
  /// Returns why the entry could not be stored, if it could not.
  [[nodiscard]] std::optional<std::string> store(const Key& key, const Source& source,
                                                 const Binary& binary) const;
  /// Waits until nobody else is compiling `key`. Null if the cache cannot be written.
  [[nodiscard]] std::unique_ptr<FileLock> lock(const Key& key) const;

  [[nodiscard]] Component component() const;
  [[nodiscard]] std::filesystem::path entry_path(const Key& key) const;

 private:
  // Each returns what is wrong, and the remedy.
  [[nodiscard]] std::optional<std::string> check_trust() const;
  [[nodiscard]] std::optional<std::string> create() const;
  [[nodiscard]] std::string unwritable(std::error_code error) const;

  std::filesystem::path root_, entries_;
  /// The user chose the directory, and so vouches for whoever can write to it.
  bool named_ = false;
};

}  // namespace gemmsmith
