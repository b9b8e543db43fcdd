#include "cache/quota.h"

#include <algorithm>
#include <utility>

namespace gemmsmith {

Quota::Pin::Pin(Quota& quota, std::vector<Key> keys) : quota_(quota), keys_(std::move(keys)) {
  const std::scoped_lock lock(quota_.mutex_);
  quota_.pinned_.insert(keys_.begin(), keys_.end());
}

Quota::Pin::~Pin() {
  const std::scoped_lock lock(quota_.mutex_);
  for (const Key& key : keys_) quota_.pinned_.erase(quota_.pinned_.find(key));
}

Quota::Outcome Quota::charge(std::int64_t bytes) {
  if (max_bytes_ == INT64_MAX) return {};
  const std::scoped_lock lock(mutex_);
  room_ -= bytes;
  if (room_ >= 0) return {};

  // A full cache is listed once for each tenth of it that is replaced. Other processes use up the
  // same room unseen, so a tenth is also the most that one of them takes for granted.
  const std::int64_t tenth = max_bytes_ / 10;
  Inventory inventory(cache_);
  inventory.remove_leftovers();
  Outcome outcome;
  if (inventory.bytes() > max_bytes_) {
    outcome.evicted = inventory.shrink_to(max_bytes_ - tenth, pinned_);
  }
  outcome.fault = inventory.fault();
  const std::int64_t left = max_bytes_ - inventory.bytes();
  room_ = outcome.fault || left < 0 ? tenth : std::min(tenth, left);
  return outcome;
}

}  // namespace gemmsmith
