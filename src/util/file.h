// Reading whole files, and locks in a directory that many processes share.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <cstddef>
#include <string>
#include <system_error>

namespace gemmsmith {

/// `errno`.
std::error_code last_error();

/// A file opened for reading. A relative path starts from the open `directory`.
class InputFile {
 public:
  /// Pipes and devices may keep a reader waiting, so only those that a user names are read.
  enum class Pipes { refuse, read };

  struct Content {
    /// Empty after an error.
    std::string bytes{};
    std::error_code error{};
  };

  explicit InputFile(const std::string& path, int directory = AT_FDCWD, int flags = 0,
                     Pipes pipes = Pipes::refuse);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  /// Why it is not open, if it is not.
  [[nodiscard]] std::error_code error() const { return error_; }
  [[nodiscard]] const struct stat& status() const { return status_; }
  /// The error is `file_too_large` for more than `max_bytes`.
  [[nodiscard]] Content read(std::size_t max_bytes) const;
  /// Sets its times to now, where that is permitted.
  void touch() const;

 private:
  Pipes pipes_;
  int descriptor_;
  std::error_code error_;
  struct stat status_ {};
};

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
