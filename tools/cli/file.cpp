#include "cli/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "util/fail.h"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

std::string system_message(int code) { return std::generic_category().message(code); }

}  // namespace

MappedFile::MappedFile(const fs::path& path) {
  // A pipe would block the reader.
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    reject("{} is a folder, a pipe or a device. Name a regular file.", path.string());
  }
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

}  // namespace gemmsmith::cli
