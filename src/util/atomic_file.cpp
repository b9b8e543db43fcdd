#include "util/atomic_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <tuple>
#include <utility>

#include "util/fail.h"
#include "util/file.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// The umask narrows the first, and not even a umask of 0 lets everyone change code that we will
// run. A replacement is private until it has its predecessor's access.
constexpr mode_t kNewMode = 0664, kPrivateMode = 0600;

void check(const fs::path& path, std::error_code error, Status status = Status::runtime_failed) {
  if (error) fail(status, "cannot write {}: {}.", path.native(), error.message());
}

// Process IDs repeat across the containers and hosts that share a directory.
std::string random_digits() {
  std::uint64_t bits = 0;
  if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits) {
    bits = std::chrono::steady_clock::now().time_since_epoch().count();
  }
  return fmt::format("{:016x}", bits);
}

// Under an access list, the group's bits of the mode say nothing of the group.
bool copy_access_list(const fs::path& from, int to) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(from.c_str(), kName, list.data(), list.size());
  if (size >= 0) return fsetxattr(to, kName, list.data(), size, 0) == 0;
  // The folder may have given it one.
  fremovexattr(to, kName);
  return true;
}

// Only root can give a file away, and others only to their own groups. Where the group is not
// kept, it gets no more than everyone has.
void inherit_access(int descriptor, const fs::path& path, const struct stat& old) {
  mode_t mode = old.st_mode & ACCESSPERMS;
  if (fchown(descriptor, -1, old.st_gid) != 0 || !copy_access_list(path, descriptor)) {
    mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  }
  fchmod(descriptor, mode);
  std::ignore = fchown(descriptor, old.st_uid, -1);
}

}  // namespace

fs::path destination_of(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error != std::errc::no_such_file_or_directory) check(path, error, Status::invalid_argument);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    reject("{} is a folder, a pipe or a device. Name a regular file.", path.native());
  }
  // A link may lead to a file that is yet to be made.
  fs::path file = fs::absolute(path);
  while (fs::is_symlink(file, error)) file = file.parent_path() / fs::read_symlink(file, error);
  const fs::path folder = fs::canonical(file.parent_path(), error);
  check(path, error, Status::invalid_argument);
  return folder / file.filename();
}

AtomicFile::AtomicFile(const fs::path& path) : path_(destination_of(path)) {
  struct stat old {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  check(path,
        create(path_.parent_path() / (".gemmsmith-" + random_digits()),
               replaces ? kPrivateMode : kNewMode),
        Status::invalid_argument);
  if (replaces) inherit_access(descriptor_, path_, old);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) { check(path_, append(bytes)); }

void AtomicFile::commit() { check(path_, fsync(descriptor_) != 0 ? last_error() : publish()); }

std::error_code AtomicFile::store(const fs::path& path, std::string_view bytes) {
  AtomicFile file;
  file.path_ = path;
  std::error_code error = file.create(path.native() + '.' + random_digits() + ".tmp", kNewMode);
  if (!error) error = file.append(std::as_bytes(std::span(bytes)));
  return error ? error : file.publish();
}

std::error_code AtomicFile::create(fs::path temporary, mode_t mode) {
  descriptor_ = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) return last_error();
  temporary_ = std::move(temporary);
  return {};
}

std::error_code AtomicFile::append(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (written <= 0) return written < 0 ? last_error() : std::make_error_code(std::errc::io_error);
    bytes = bytes.subspan(written);
  }
  return {};
}

// NFS reports a full disk only on closing.
std::error_code AtomicFile::publish() {
  if (close(std::exchange(descriptor_, -1)) != 0) return last_error();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return last_error();
  temporary_.clear();
  return {};
}

}  // namespace gemmsmith
