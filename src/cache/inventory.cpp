#include "cache/inventory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <string_view>
#include <tuple>
#include <utility>

namespace gemmsmith {
namespace {

using Clock = std::chrono::system_clock;
using namespace std::chrono_literals;

constexpr std::size_t kKeyDigits = 32;

/// Whether it is ".kernel.RANDOM.tmp".
bool is_temporary(std::string_view suffix) {
  constexpr std::string_view kBefore = ".kernel.", kAfter = ".tmp";
  constexpr std::size_t kRandomEnd = kBefore.size() + 16;
  return suffix.starts_with(kBefore) &&
         suffix.find_first_not_of("0123456789abcdef", kBefore.size()) == kRandomEnd &&
         suffix.substr(kRandomEnd) == kAfter;
}

Clock::time_point time_of(const timespec& time) {
  // Later times, which only a faulty clock gives, would overflow.
  constexpr std::int64_t kLast = Clock::duration::max() / 1s - 1;
  return Clock::time_point(std::chrono::seconds(std::clamp<std::int64_t>(time.tv_sec, 0, kLast)) +
                           std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

Inventory::Inventory(const Cache& cache) : path_(cache.folder()), fault_(cache.check_trust()) {
  if (fault_) return;
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor_ < 0 && errno == ENOENT) return;
  if (descriptor_ >= 0) folder_.reset(fdopendir(descriptor_));
  if (!folder_) {
    const std::error_code error = last_error();
    if (descriptor_ >= 0) close(descriptor_);
    fault_ = fmt::format("{} cannot be listed: {}. It must be a readable directory, and no link.",
                         path_, error.message());
    return;
  }
  while (const dirent* item = readdir(folder_.get())) add(item->d_name);
  std::ranges::sort(entries_, {}, [](const File& x) { return std::tie(x.last_used, x.name); });
}

void Inventory::add(const char* name) {
  const std::optional<Key> key = Key::parse(std::string_view(name).substr(0, kKeyDigits));
  struct stat status {};
  if (!key || fstatat(descriptor_, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISREG(status.st_mode)) {
    return;
  }
  const File file{*key, name, status.st_size, time_of(status.st_mtim)};
  const std::string_view suffix = name + kKeyDigits;
  if (suffix == ".kernel") entries_.push_back(file);
  if ((suffix == ".lock" && file.bytes == 0) || is_temporary(suffix)) leftovers_.push_back(file);
}

std::int64_t Inventory::bytes() const {
  return std::accumulate(entries_.begin(), entries_.end(), std::int64_t{0},
                         [](std::int64_t sum, const File& file) { return sum + file.bytes; });
}

InputFile Inventory::open(const File& file) const {
  return InputFile(file.name, descriptor_, O_NOFOLLOW);
}

bool Inventory::remove(const File& file) {
  if (unlinkat(descriptor_, file.name.c_str(), 0) == 0 || errno == ENOENT) return true;
  const std::error_code error = last_error();
  if (!fault_) {
    fault_ = fmt::format("{}/{} cannot be removed: {}. The cache must be writable.", path_,
                         file.name, error.message());
  }
  return false;
}

std::vector<Inventory::File> Inventory::remove_if(
    const std::function<bool(const File&)>& unwanted) {
  std::vector<File> kept, removed;
  for (File& file : entries_) {
    (unwanted(file) && remove(file) ? removed : kept).push_back(std::move(file));
  }
  entries_ = std::move(kept);
  return removed;
}

std::vector<Inventory::File> Inventory::shrink_to(std::int64_t max_bytes,
                                                  const std::multiset<Key>& spared) {
  return remove_if([&spared, excess = bytes() - max_bytes](const File& file) mutable {
    if (excess <= 0 || spared.contains(file.key)) return false;
    excess -= file.bytes;
    return true;
  });
}

std::vector<Inventory::File> Inventory::remove_leftovers() {
  std::vector<File> removed;
  for (const File& file : std::exchange(leftovers_, {})) {
    // A living writer holds its key's lock. Where nobody can take one, age must tell.
    const FileLock lock(file.key.hex() + ".lock", 0ms, descriptor_);
    const bool abandoned = lock.held() || file.last_used < Clock::now() - 1h;
    // The lock removes its own file.
    if (file.name.ends_with(".lock") ? lock.held() : abandoned && remove(file)) {
      removed.push_back(file);
    }
  }
  return removed;
}

}  // namespace gemmsmith
