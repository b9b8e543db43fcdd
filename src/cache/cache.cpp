#include "cache/cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/environment.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxEntryBytes = std::size_t{256} << 20;
// Far longer than any compilation. An owner that takes longer has been stopped or cut off.
constexpr std::chrono::seconds kLockPatience{60};

fs::path default_directory() {
  const fs::path cache_home = environment("XDG_CACHE_HOME");
  if (cache_home.is_absolute()) return cache_home / "gemmsmith";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache" / "gemmsmith" : fs::path();
}

std::error_code make_directories(const fs::path& path, mode_t mode) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return {};
  if (path.has_relative_path() && path.has_parent_path()) {
    if (const auto error = make_directories(path.parent_path(), mode)) return error;
  }
  if (mkdir(path.c_str(), mode) == 0) return {};
  const std::error_code error(errno == EEXIST ? ENOTDIR : errno, std::generic_category());
  return fs::is_directory(path, ignored) ? std::error_code() : error;
}

/// Whether `path` can be written to, or else created.
std::error_code check_writable(const fs::path& path) {
  if (eaccess(path.c_str(), W_OK | X_OK) == 0) return {};
  const std::error_code error(errno, std::generic_category());
  const bool absent = error == std::errc::no_such_file_or_directory;
  return absent && path.has_relative_path() ? check_writable(path.parent_path()) : error;
}

bool others_can_write(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  return (status.st_mode & S_IWOTH) != 0 || (status.st_uid != geteuid() && status.st_uid != 0);
}

}  // namespace

Cache::Cache(const fs::path& directory)
    : root_(directory.empty() ? fs::path(environment("GEMMSMITH_CACHE_DIR")) : directory),
      named_(!root_.empty()) {
  // The host program may change its working directory later.
  std::error_code ignored;
  root_ = named_ ? fs::absolute(root_, ignored) : default_directory();
  entries_ = root_ / "v1";
}

fs::path Cache::entry_path(const Key& key) const { return entries_ / (key.hex() + ".kernel"); }

std::optional<Binary> Cache::load(const Key& key) const {
  const auto entry = read_file(entry_path(key), kMaxEntryBytes);
  // Trust is checked second, or the directory could appear between the check and the read.
  if (!entry || check_trust()) return std::nullopt;
  return decode_entry(key, *entry);
}

std::optional<std::string> Cache::store(const Key& key, const Source& source,
                                        const Binary& binary) const {
  if (auto fault = create()) return fault;
  const auto error = write_file_atomically(entry_path(key), encode_entry(key, source, binary));
  return error ? std::optional(unwritable(error)) : std::nullopt;
}

std::unique_ptr<FileLock> Cache::lock(const Key& key) const {
  if (create()) return nullptr;
  return std::make_unique<FileLock>(entry_path(key).replace_extension("lock"), kLockPatience);
}

Component Cache::component() const {
  if (const auto fault = check_trust()) return {"cache", false, *fault};
  if (const auto error = check_writable(entries_)) {
    return {"cache", eaccess(entries_.c_str(), X_OK) == 0, unwritable(error)};
  }
  return {"cache", true, root_};
}

std::optional<std::string> Cache::check_trust() const {
  if (root_.empty()) return "There is no home directory for the cache. Set GEMMSMITH_CACHE_DIR.";
  if (named_) return std::nullopt;
  for (const fs::path& path : {root_, entries_}) {
    if (others_can_write(path)) {
      return fmt::format(
          "The cache {} is not trusted, because other users can write to it. Make it yours alone "
          "(chmod 700), or set GEMMSMITH_CACHE_DIR to it if you trust them.",
          path.native());
    }
  }
  return std::nullopt;
}

std::optional<std::string> Cache::create() const {
  if (auto fault = check_trust()) return fault;
  if (const auto error = make_directories(entries_, named_ ? 0775 : 0700)) return unwritable(error);
  return std::nullopt;
}

std::string Cache::unwritable(std::error_code error) const {
  return fmt::format(
      "The cache {} cannot be written: {}. Set GEMMSMITH_CACHE_DIR to a directory that can.",
      root_.native(), error.message());
}

}  // namespace gemmsmith
