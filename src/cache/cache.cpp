#include "cache/cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "util/atomic_file.h"
#include "util/lfs.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// Far longer than any compilation. An owner that takes longer has been stopped or cut off.
constexpr std::chrono::seconds kLockPatience{60};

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
  const std::error_code error = last_error();
  const bool absent = error == std::errc::no_such_file_or_directory;
  return absent && path.has_relative_path() ? check_writable(path.parent_path()) : error;
}

bool is_anothers(const struct stat& status) {
  return status.st_uid != 0 && status.st_uid != geteuid();
}

bool is_everyones(const struct stat& status) { return (status.st_mode & S_IWOTH) != 0; }

}  // namespace

Cache::Cache(Location location) : location_(std::move(location)), folder_(location_.folder()) {}

std::string Cache::entry_path(const Key& key) const {
  return folder_ + '/' + key.hex() + ".kernel";
}

Cache::Lookup Cache::load(const Key& key) const {
  if (location_.root.empty()) return {};
  const InputFile file(entry_path(key));
  if (file.error() && file.error() != std::errc::permission_denied) return {};
  // Trust is checked second, or the directory could appear between the check and the read. It may
  // also be replaced later, but nobody else can make a file of ours.
  if ((!vetted_ || is_anothers(file.status())) && check_trust()) return {};
  if (std::string flaw = flaw_of(file); !flaw.empty()) return {.flaw = std::move(flaw)};
  std::string entry = file.read(kMaxEntryBytes).bytes;
  if (is_lfs_pointer(entry)) return {.flaw = std::string(kLfsPointer)};
  auto binary = decode_entry(key, std::move(entry));
  if (!binary) return {.flaw = std::string(kDamaged)};
  if (stamps_) file.touch();
  return {.binary = std::move(binary)};
}

std::int64_t Cache::bytes_of(const Key& key) const {
  return location_.root.empty() ? 0 : InputFile(entry_path(key)).status().st_size;
}

Cache::Stored Cache::store(const Key& key, const Source& source, const Binary& binary) const {
  if (auto fault = vetted_ ? Fault() : create()) return {.fault = std::move(fault)};
  const std::string entry = encode_entry(key, source, binary);
  std::error_code error = AtomicFile::store(entry_path(key), entry);
  // Deleting the directory is a way to empty it.
  if (error == std::errc::no_such_file_or_directory && !create()) {
    error = AtomicFile::store(entry_path(key), entry);
  }
  return error ? Stored{.fault = unwritable(error)} : Stored{.bytes = std::ssize(entry)};
}

std::unique_ptr<FileLock> Cache::lock(const Key& key) const {
  if (create()) return nullptr;
  return std::make_unique<FileLock>(folder_ + '/' + key.hex() + ".lock", kLockPatience);
}

Fault Cache::check_trust() const {
  if (location_.root.empty()) {
    return "There is no home directory for the cache. Set GEMMSMITH_CACHE_DIR.";
  }
  struct stat status {};
  for (const std::string& path : {location_.root.native(), folder_}) {
    if (stat(path.c_str(), &status) != 0) {
      vetted_ = false;
      return std::nullopt;
    }
    const bool stolen = location_.kind == Location::home && is_anothers(status);
    if (location_.trusted || !(stolen || is_everyones(status))) continue;
    vetted_ = false;
    return fmt::format(
        "The cache {} is not trusted, because {}, and cached code gets executed. {}, or set "
        "GEMMSMITH_TRUST_CACHE=1 if you trust all who can write to it.",
        path, stolen ? "it belongs to another user" : "everyone can write to it",
        stolen ? "Use one of your own" : "Run chmod -R o-w on it");
  }
  // Permissions do not bind root, which should still leave a write-protected directory as it is.
  stamps_ = location_.kind != Location::layer && (status.st_mode & S_IWUSR) != 0;
  vetted_ = true;
  return std::nullopt;
}

std::string Cache::flaw_of(const InputFile& entry) const {
  if (entry.error()) return "not readable: " + entry.error().message();
  return !location_.trusted && is_everyones(entry.status()) ? "writable by everyone" : "";
}

Component Cache::component() const {
  const bool is_layer = location_.kind == Location::layer;
  const std::string name = is_layer ? "cache layer" : "cache";
  if (const auto fault = check_trust()) return {name, false, *fault};
  const std::error_code unreadable =
      eaccess(folder_.c_str(), X_OK) == 0 ? std::error_code() : last_error();
  if (is_layer && unreadable) {
    return {name, false,
            fmt::format("The cache layer {} cannot be read: {}. Name a directory that gemmsmith "
                        "precompile has filled.",
                        location_.root.native(), unreadable.message())};
  }
  if (const auto error = is_layer ? std::error_code() : check_writable(folder_)) {
    return {name, !unreadable, unwritable(error)};
  }
  return {name, true, location_.root};
}

Fault Cache::create() const {
  if (auto fault = check_trust(); fault || vetted_) return fault;
  const mode_t mode = location_.kind == Location::home ? 0700 : 0775;
  if (const auto error = make_directories(folder_, mode)) return unwritable(error);
  return check_trust();
}

std::string Cache::unwritable(std::error_code error) const {
  return fmt::format(
      "The cache {} cannot be written: {}. Set GEMMSMITH_CACHE_DIR to a directory that can.",
      location_.root.native(), error.message());
}

}  // namespace gemmsmith
