#include "util/atomic_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <string>
#include <system_error>
#include <tuple>

#include "util/fail.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// The umask narrows the first. A replacement is private until it has its predecessor's access.
constexpr mode_t kNewMode = 0664, kPrivateMode = 0600;

[[noreturn]] void cannot_write(const fs::path& path, int code, Status status) {
  fail(status, "cannot write {}: {}.", path.native(), std::generic_category().message(code));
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
  if (error && error != std::errc::no_such_file_or_directory) {
    cannot_write(path, error.value(), Status::invalid_argument);
  }
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    reject("{} is a folder, a pipe or a device. Name a regular file.", path.native());
  }
  // A link may lead to a file that is yet to be made.
  fs::path file = fs::absolute(path);
  while (fs::is_symlink(file, error)) file = file.parent_path() / fs::read_symlink(file, error);
  const fs::path folder = fs::canonical(file.parent_path(), error);
  if (error) cannot_write(path, error.value(), Status::invalid_argument);
  return folder / file.filename();
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(destination_of(path)),
      temporary_(path_.parent_path() / fmt::format(".gemmsmith-{:08x}", std::random_device()())) {
  struct stat old {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     replaces ? kPrivateMode : kNewMode);
  if (descriptor_ < 0) cannot_write(path, errno, Status::invalid_argument);
  if (replaces) inherit_access(descriptor_, path_, old);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) cannot_write(path_, errno, Status::runtime_failed);
    bytes = bytes.subspan(written);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    cannot_write(path_, errno, Status::runtime_failed);
  }
  temporary_.clear();
}

}  // namespace gemmsmith
