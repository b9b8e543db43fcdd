// Listing and removing the files of a cache.
#pragma once

#include <dirent.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cache/cache.h"

namespace gemmsmith {

/// What a cache held at one moment. It knows only regular files with the names that we give, and
/// follows no symbolic link below the cache's root, so it can remove nothing else.
class Inventory {
 public:
  struct File {
    Key key;
    std::string name;
    std::int64_t bytes;
    std::chrono::system_clock::time_point last_used;
  };

  /// A cache that does not exist is empty.
  explicit Inventory(const Cache& cache);

  /// The first failure to list or to remove.
  [[nodiscard]] const Fault& fault() const { return fault_; }
  /// The least recently used comes first.
  [[nodiscard]] const std::vector<File>& entries() const { return entries_; }
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] InputFile open(const File& file) const;

  /// Each returns what it removed.
  std::vector<File> remove_if(const std::function<bool(const File&)>& unwanted);
  std::vector<File> shrink_to(std::int64_t max_bytes, const std::multiset<Key>& spared = {});
  /// The locks and temporary files of processes that have died.
  std::vector<File> remove_leftovers();

 private:
  void add(const char* name);
  bool remove(const File& file);

  std::string path_;
  /// `folder_` owns it.
  int descriptor_ = -1;
  std::unique_ptr<DIR, int (*)(DIR*)> folder_{nullptr, closedir};
  std::vector<File> entries_, leftovers_;
  Fault fault_;
};

}  // namespace gemmsmith
