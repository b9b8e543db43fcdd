#include "cache/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <random>
#include <thread>
#include <utility>

namespace gemmsmith {
namespace {

// The umask narrows this. Not even a umask of 0 lets everyone change code that we will run.
constexpr mode_t kFileMode = 0664;

std::error_code last_error() { return {errno, std::generic_category()}; }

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
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

std::optional<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  // Opening a pipe would otherwise wait for its writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  std::optional<std::string> bytes;
  struct stat status {};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
      std::cmp_less_equal(status.st_size, max_bytes)) {
    std::string buffer(status.st_size, '\0');
    if (!transfer_all(read, descriptor, buffer.data(), buffer.size())) bytes = std::move(buffer);
  }
  close(descriptor);
  return bytes;
}

std::error_code write_file_atomically(const std::filesystem::path& path, std::string_view bytes) {
  const std::string temporary = fmt::format("{}.{:016x}.tmp", path.native(), random_suffix());
  const int descriptor =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode);
  if (descriptor < 0) return last_error();
  std::error_code error = transfer_all(write, descriptor, bytes.data(), bytes.size());
  // NFS reports a full disk only on closing. There is no fsync: a checksum catches a torn entry.
  if (close(descriptor) != 0 && !error) error = last_error();
  if (!error) std::filesystem::rename(temporary, path, error);
  if (error) unlink(temporary.c_str());
  return error;
}

FileLock::FileLock(std::filesystem::path path, std::chrono::milliseconds patience)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kFileMode)) {
  if (descriptor_ < 0) return;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  // Closing is not enough if the host program has forked since.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace gemmsmith
