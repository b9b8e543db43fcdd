// Keeping a cache under its size cap.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "cache/inventory.h"
#include "util/fork.h"

namespace gemmsmith {

/// An index would go wrong whenever directories are merged or a writer is killed, so the size is
/// found by listing the cache: at the first store, and then only once the room seen is used up.
class Quota {
 public:
  struct Outcome {
    std::vector<Inventory::File> evicted{};
    Fault fault{};
  };

  /// While it lives, these keys are not evicted, even if that leaves the cache over its cap.
  class Pin {
   public:
    Pin(Quota& quota, std::vector<Key> keys);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

   private:
    Quota& quota_;
    std::vector<Key> keys_;
  };

  /// `cache` outlives this.
  Quota(const Cache& cache, std::int64_t max_bytes) : cache_(cache), max_bytes_(max_bytes) {}

  /// Accounts for `bytes` that were just stored. Safe to call from many threads at once.
  Outcome charge(std::int64_t bytes);

 private:
  const Cache& cache_;
  std::int64_t max_bytes_;
  Mutex mutex_;
  std::int64_t room_ = 0;
  std::multiset<Key> pinned_;
};

}  // namespace gemmsmith
