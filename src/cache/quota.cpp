#include "cache/quota.h"

#include <algorithm>

namespace gemmsmith {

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
  if (inventory.bytes() > max_bytes_) outcome.evicted = inventory.shrink_to(max_bytes_ - tenth);
  outcome.fault = inventory.fault();
  room_ = outcome.fault ? tenth : std::min(tenth, max_bytes_ - inventory.bytes());
  return outcome;
}

}  // namespace gemmsmith
