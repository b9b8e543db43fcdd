#include "util/file.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <utility>

namespace gemmsmith {
namespace {

using Clock = std::chrono::steady_clock;

// The umask narrows this. Not even a umask of 0 lets everyone change code that we will run.
constexpr mode_t kFileMode = 0664;

/// Repeats `transfer`, which is `read` or `write`, until all the bytes have moved.
template <class Transfer, class Byte>
std::error_code transfer_all(Transfer transfer, int descriptor, Byte* data, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = TEMP_FAILURE_RETRY(transfer(descriptor, data + done, size - done));
    if (moved < 0) return last_error();
    if (moved == 0) return std::make_error_code(std::errc::io_error);
    done += moved;
  }
  return {};
}

// Process IDs repeat across the containers and hosts that share a directory.
std::uint64_t random_suffix() {
  std::uint64_t suffix = 0;
  if (getrandom(&suffix, sizeof suffix, GRND_NONBLOCK) == sizeof suffix) return suffix;
  return Clock::now().time_since_epoch().count();
}

}  // namespace

std::error_code last_error() { return {errno, std::generic_category()}; }

// Without O_NONBLOCK, opening a pipe would wait for its writer.
InputFile::InputFile(const std::string& path, int directory, int flags)
    : descriptor_(openat(directory, path.c_str(), flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) error_ = last_error();
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<std::string> InputFile::read(std::size_t max_bytes) const {
  if (!S_ISREG(status_.st_mode) || std::cmp_greater(status_.st_size, max_bytes)) return {};
  std::string bytes(status_.st_size, '\0');
  if (transfer_all(::read, descriptor_, bytes.data(), bytes.size())) return {};
  return bytes;
}

void InputFile::touch() const { futimens(descriptor_, nullptr); }

std::error_code write_file_atomically(const std::string& path, std::string_view bytes) {
  const std::string temporary = fmt::format("{}.{:016x}.tmp", path, random_suffix());
  const int descriptor =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode);
  if (descriptor < 0) return last_error();
  std::error_code error = transfer_all(write, descriptor, bytes.data(), bytes.size());
  // NFS reports a full disk only on closing. There is no fsync: a checksum catches a torn entry.
  if (close(descriptor) != 0 && !error) error = last_error();
  if (!error && std::rename(temporary.c_str(), path.c_str()) != 0) error = last_error();
  if (error) unlink(temporary.c_str());
  return error;
}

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
        openat(directory_, path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kFileMode);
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
