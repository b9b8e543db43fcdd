#include <algorithm>
#include <utility>

#include "cache/inventory.h"
#include "gemmsmith/cache.h"
#include "util/fail.h"
#include "util/lfs.h"

namespace gemmsmith {
namespace {

void require_no(const Fault& fault) {
  if (fault) fail(Status::runtime_failed, "{}", *fault);
}

/// Nothing if another process has evicted it since.
std::optional<CacheEntry> inspect(const Cache& cache, const Inventory& inventory,
                                  const Inventory::File& file) {
  const InputFile input = inventory.open(file);
  if (input.error() == std::errc::no_such_file_or_directory) return std::nullopt;
  CacheEntry entry{.path = cache.entry_path(file.key),
                   .bytes = file.bytes,
                   .last_used = file.last_used,
                   .flaw = cache.flaw_of(input)};
  if (!entry.flaw.empty()) return entry;
  std::string bytes = input.read(kMaxEntryBytes).bytes;
  Source source = describe_entry(bytes);
  if (is_lfs_pointer(bytes)) {
    entry.flaw = kLfsPointer;
  } else if (const auto binary = decode_entry(file.key, std::move(bytes))) {
    entry.name = std::move(source.name);
    entry.architecture = short_architecture(source);
    entry.compiler = binary->compiler;
  } else {
    entry.flaw = kDamaged;
  }
  return entry;
}

}  // namespace

std::vector<CacheListing> list_cache(const ContextOptions& options) {
  std::vector<CacheListing> listings;
  for (const Location& location : CacheSettings(options).locations) {
    const Cache cache(location);
    CacheListing listing{.directory = location.root, .is_layer = location.kind == Location::layer};
    if (const Component found = cache.component(); listing.is_layer && !found.found) {
      require_no(found.detail);
    }
    const Inventory inventory(cache);
    require_no(inventory.fault());
    for (const Inventory::File& file : inventory.entries()) {
      if (auto entry = inspect(cache, inventory, file))
        listing.entries.push_back(std::move(*entry));
    }
    std::ranges::reverse(listing.entries);
    listings.push_back(std::move(listing));
  }
  return listings;
}

Pruned prune_cache(const ContextOptions& options) {
  const CacheSettings settings(options);
  const Cache cache(settings.locations.front());
  Inventory inventory(cache);
  Pruned pruned;
  const auto tally = [&pruned](const std::vector<Inventory::File>& removed) {
    for (const Inventory::File& file : removed) pruned.freed_bytes += file.bytes;
    return std::ssize(removed);
  };
  pruned.leftovers = tally(inventory.remove_leftovers());
  // An entry with the wrong permissions stays, since chmod mends it. So does a pointer.
  pruned.damaged = tally(inventory.remove_if([&](const Inventory::File& file) {
    const auto entry = inspect(cache, inventory, file);
    return entry && entry->flaw == kDamaged;
  }));
  pruned.evicted = tally(inventory.shrink_to(settings.max_bytes));
  require_no(inventory.fault());
  pruned.kept = std::ssize(inventory.entries());
  pruned.kept_bytes = inventory.bytes();
  return pruned;
}

}  // namespace gemmsmith
