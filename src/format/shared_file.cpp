#include "format/shared_file.h"

#include <chrono>
#include <system_error>

#include "core/fail.h"
#include "format/json.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kPatience{10};

// Follows links, which a rename would replace.
fs::path prepared(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    reject("{} is not a regular file. Name a file to write.", path.native());
  }
  fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) fail(Status::runtime_failed, "cannot write {}: {}.", path.native(), error.message());
  return real;
}

}  // namespace

SharedFile::SharedFile(const fs::path& path)
    : path_(prepared(path)), lock_(path_.native() + ".lock", kPatience) {}

bool SharedFile::is_empty() const {
  std::error_code error;
  return fs::file_size(path_, error) == 0 || error == std::errc::no_such_file_or_directory;
}

void SharedFile::replace(std::string_view text) const {
  if (text.size() > kMaxJsonBytes) {
    reject("{} would outgrow the limit of {} MiB. Start another file.", path_.native(),
           kMaxJsonBytes >> 20);
  }
  if (const std::error_code error = write_file_atomically(path_, text)) {
    fail(Status::runtime_failed, "cannot write {}: {}.", path_.native(), error.message());
  }
}

}  // namespace gemmsmith
