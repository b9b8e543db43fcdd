// Whole files and locks, in a directory that many processes share.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace gemmsmith {

/// `errno`.
std::error_code last_error();

/// A file opened for reading. A relative path starts from the open `directory`.
class InputFile {
 public:
  explicit InputFile(const std::string& path, int directory = AT_FDCWD, int flags = 0);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// Why it is not open, if it is not.
  [[nodiscard]] std::error_code error() const { return error_; }
  [[nodiscard]] const struct stat& status() const { return status_; }
  /// Nothing unless it is a regular file of at most `max_bytes`.
  [[nodiscard]] std::optional<std::string> read(std::size_t max_bytes) const;
  /// Sets its times to now, where that is permitted.
  void touch() const;

 private:
  int descriptor_;
  std::error_code error_;
  struct stat status_ {};
};

/// Readers see the old file or all of the new one. A failure leaves nothing behind, and a kill
/// leaves at most PATH.RANDOM.tmp, where RANDOM is 16 hexadecimal digits.
std::error_code write_file_atomically(const std::string& path, std::string_view bytes);

/// Keeps other threads and processes waiting. The kernel releases it when its owner dies.
///
/// It only saves work, and nothing's correctness may rest on it: where the file system has no
/// locks, or the owner is stuck for longer than `patience`, the caller goes on without it.
class FileLock {
 public:
  FileLock(std::string path, std::chrono::milliseconds patience, int directory = AT_FDCWD);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  [[nodiscard]] bool held() const { return outcome_ == Outcome::held; }

 private:
  enum class Outcome { held, busy, unsupported };
  Outcome attempt();

  std::string path_;
  int directory_, descriptor_ = -1;
  Outcome outcome_;
};

}  // namespace gemmsmith
