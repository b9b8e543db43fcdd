// One directory of compiled kernels.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cache/entry.h"
#include "cache/settings.h"
#include "gemmsmith/context.h"
#include "util/file.h"

namespace gemmsmith {

constexpr std::size_t kMaxEntryBytes = std::size_t{256} << 20;
constexpr std::string_view kDamaged = "damaged, or of another version";
constexpr std::string_view kLfsPointer = "a Git LFS pointer, which git lfs pull replaces";

/// What is wrong, and the remedy.
using Fault = std::optional<std::string>;

/// Safe to use from many threads and processes at once. Trouble with the disk never throws.
class Cache {
 public:
  struct Lookup {
    std::optional<Binary> binary{};
    /// Why an entry that is there cannot be used, as a phrase.
    std::string flaw{};
  };

  struct Stored {
    std::int64_t bytes = 0;
    Fault fault{};
  };

  /// Nothing is created yet.
  explicit Cache(Location location);

  /// A hit stamps the entry's time where it can, and never in a layer.
  [[nodiscard]] Lookup load(const Key& key) const;
  /// The size of its entry, which is neither read nor stamped. 0 if there is none.
  [[nodiscard]] std::int64_t bytes_of(const Key& key) const;
  [[nodiscard]] Stored store(const Key& key, const Source& source, const Binary& binary) const;
  /// Waits until nobody else is compiling `key`. Null if the cache cannot be written.
  [[nodiscard]] std::unique_ptr<FileLock> lock(const Key& key) const;

  /// Makes the directory, as privately as its kind asks.
  [[nodiscard]] Fault create() const;
  /// Why its entries must not be run.
  [[nodiscard]] Fault check_trust() const;
  /// What makes an open entry unfit to be read, as a phrase. Empty if nothing does.
  [[nodiscard]] std::string flaw_of(const InputFile& entry) const;
  [[nodiscard]] Component component() const;

  [[nodiscard]] const Location& location() const { return location_; }
  /// The folder that holds the entries.
  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string entry_path(const Key& key) const;

 private:
  [[nodiscard]] std::string unwritable(std::error_code error) const;

  Location location_;
  std::string folder_;
  /// What `check_trust` last saw: that the folder is there and trusted, and that it takes stamps.
  mutable std::atomic<bool> vetted_ = false, stamps_ = false;
};

}  // namespace gemmsmith
