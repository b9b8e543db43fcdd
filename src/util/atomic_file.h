// Replacing a file that a user names.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace gemmsmith {

/// The file that writing to `path` makes or replaces, behind any symbolic links. Throws `Error` if
/// that is a folder, a pipe or a device, or if its folder does not exist.
std::filesystem::path destination_of(const std::filesystem::path& path);

/// Written beside its destination, and renamed onto it by `commit`. Otherwise it leaves nothing
/// behind. It is open to nobody to whom the file that it replaces was closed.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  std::filesystem::path path_, temporary_;
  int descriptor_ = -1;
};

}  // namespace gemmsmith
