// Writing a file so that readers see the old one or all of the new one.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

namespace gemmsmith {

/// The file that writing to `path` makes or replaces, behind any symbolic links. Throws `Error` if
/// that is a folder, a pipe or a device, or if its folder does not exist.
std::filesystem::path destination_of(const std::filesystem::path& path);

/// Written beside its destination, and renamed onto it by `commit`. Otherwise it leaves nothing
/// behind.
class AtomicFile {
 public:
  /// For a file that a user names. It is open to nobody to whom the file that it replaces was
  /// closed, and is on the disk once committed. Each step throws `Error` if it fails.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void commit();

  /// For a file of our own, whose checksum tells if a crash has torn it. It follows no link, and
  /// does not wait for the disk. A kill leaves at most PATH.RANDOM.tmp, with 16 hexadecimal digits.
  static std::error_code store(const std::filesystem::path& path, std::string_view bytes);

 private:
  AtomicFile() = default;
  std::error_code create(std::filesystem::path temporary, mode_t mode);
  [[nodiscard]] std::error_code append(std::span<const std::byte> bytes) const;
  std::error_code publish();

  std::filesystem::path path_, temporary_;
  int descriptor_ = -1;
};

}  // namespace gemmsmith
