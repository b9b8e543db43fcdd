#include "util/shared_file.h"

#include <chrono>
#include <system_error>

#include "util/atomic_file.h"
#include "util/fail.h"
#include "util/json.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kPatience{10};

// FILE.lock may be the user's, as poetry.lock is.
fs::path lock_of(const fs::path& file) {
  return file.parent_path() / fmt::format(".{}.gemmsmith-lock", file.filename().native());
}

}  // namespace

SharedFile::SharedFile(const fs::path& path)
    : path_(destination_of(path)), lock_(lock_of(path_), kPatience) {}

bool SharedFile::is_empty() const {
  std::error_code error;
  return fs::file_size(path_, error) == 0 || error == std::errc::no_such_file_or_directory;
}

void SharedFile::replace(std::string_view text) const {
  if (text.size() > kMaxJsonBytes) {
    reject("{} would outgrow the limit of {} MiB. Start another file.", path_.native(),
           kMaxJsonBytes >> 20);
  }
  AtomicFile file(path_);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace gemmsmith
