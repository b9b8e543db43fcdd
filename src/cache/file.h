// Whole files and locks, in a directory that many processes share.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace gemmsmith {

/// Nothing unless `path` is a readable, regular file of at most `max_bytes`.
std::optional<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Readers see the old file or all of the new one. A failure leaves nothing behind.
std::error_code write_file_atomically(const std::filesystem::path& path, std::string_view bytes);

/// Keeps other threads and processes waiting. The kernel releases it when its owner dies.
///
/// It only saves work, and nothing's correctness may rest on it: where the file system has no
/// locks, or the owner is stuck for longer than `patience`, the caller goes on without it.
class FileLock {
 public:
  FileLock(std::filesystem::path path, std::chrono::milliseconds patience);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace gemmsmith
