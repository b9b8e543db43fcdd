#include "cli/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "core/fail.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

std::string system_message(int code) { return std::generic_category().message(code); }

// A pipe would block the reader, and a rename would replace a device.
void require_regular(const fs::path& path) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    reject("{} is a folder, a pipe or a device. Name a regular file.", path.string());
  }
}

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  require_regular(path);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) reject("cannot open {}: {}.", path.string(), system_message(errno));
  size_ = static_cast<std::size_t>(lseek(descriptor, 0, SEEK_END));
  if (size_ > 0) data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int code = errno;
  close(descriptor);
  if (data_ == MAP_FAILED) reject("cannot read {}: {}.", path.string(), system_message(code));
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

AtomicFile::AtomicFile(const fs::path& path) {
  require_regular(path);
  // Through a symbolic link, it is the file behind it that is replaced.
  std::error_code error;
  path_ = fs::weakly_canonical(path, error);
  if (error) reject("cannot write {}: {}.", path.string(), error.message());
  temporary_ = path_.parent_path() / fmt::format(".gemmsmith-{:08x}", std::random_device()());
  file_ = std::fopen(temporary_.c_str(), "wbx");
  if (file_ == nullptr) reject("cannot write {}: {}.", path.string(), system_message(errno));
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  std::remove(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) write_failed();
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0 ||
      std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    write_failed();
  }
}

void AtomicFile::write_failed() const {
  const std::string reason = system_message(errno);
  fail(Status::runtime_failed, "cannot write {}: {}.", path_.string(), reason);
}

}  // namespace gemmsmith::cli
