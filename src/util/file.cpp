#include "util/file.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

namespace gemmsmith {
namespace {

using Clock = std::chrono::steady_clock;

// The umask narrows this.
constexpr mode_t kLockMode = 0664;

}  // namespace

std::error_code last_error() { return {errno, std::generic_category()}; }

// Without O_NONBLOCK, opening a pipe would wait for its writer.
InputFile::InputFile(const std::string& path, int directory, int flags, Pipes pipes)
    : pipes_(pipes),
      descriptor_(
          openat(directory, path.c_str(),
                 flags | O_RDONLY | O_CLOEXEC | (pipes == Pipes::refuse ? O_NONBLOCK : 0))) {
  if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) error_ = last_error();
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

InputFile::Content InputFile::read(std::size_t max_bytes) const {
  const auto failure = [](std::errc code) { return Content{.error = std::make_error_code(code)}; };
  if (error_) return {.error = error_};
  if (!S_ISREG(status_.st_mode) && pipes_ == Pipes::refuse)
    return failure(std::errc::not_supported);
  // A pipe has no size, and a file may grow. The byte after the expected ones tells.
  constexpr std::size_t kPipeBytes = 1 << 16;
  std::string bytes;
  for (std::size_t done = 0, expected = status_.st_size; std::max(done, expected) <= max_bytes;) {
    if (done == bytes.size()) bytes.resize(done < expected ? expected + 1 : done + kPipeBytes);
    const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor_, &bytes[done], bytes.size() - done));
    if (got < 0) return {.error = last_error()};
    if (got == 0) {
      bytes.resize(done);
      return {.bytes = std::move(bytes)};
    }
    done += got;
  }
  return failure(std::errc::file_too_large);
}

void InputFile::touch() const { futimens(descriptor_, nullptr); }

FileLock::FileLock(std::string path, std::chrono::milliseconds patience, int directory)
    : path_(std::move(path)), directory_(directory), outcome_(attempt()) {
  const auto deadline = Clock::now() + patience;
  while (outcome_ == Outcome::busy && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    outcome_ = attempt();
  }
}

FileLock::Outcome FileLock::attempt() {
  if (descriptor_ < 0) {
    descriptor_ =
        openat(directory_, path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kLockMode);
  }
  if (descriptor_ < 0) return Outcome::unsupported;
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? Outcome::busy : Outcome::unsupported;
  }
  // An owner removes the file before it lets go, and a newcomer would then lock another.
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || status.st_nlink > 0) return Outcome::held;
  flock(descriptor_, LOCK_UN);
  close(std::exchange(descriptor_, -1));
  return Outcome::busy;
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  // No lock of ours holds a byte.
  if (outcome_ != Outcome::busy && lseek(descriptor_, 0, SEEK_END) == 0) {
    unlinkat(directory_, path_.c_str(), 0);
  }
  // Closing is not enough if the host program has forked since.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace gemmsmith
