// Looking after the cache on disk. None of this needs a device or a compiler.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "gemmsmith/context.h"
#include "gemmsmith/export.h"

namespace gemmsmith {

struct CacheEntry {
  std::filesystem::path path{};
  std::int64_t bytes = 0;
  /// In a layer, when it was written.
  std::chrono::system_clock::time_point last_used{};
  /// The kernel's entry point, such as "sm_90a", and such as "NVRTC 13.0".
  std::string name{}, architecture{}, compiler{};
  /// Why it will never be a hit. If set, the three above are empty.
  std::string flaw{};
};

struct CacheListing {
  std::filesystem::path directory{};
  bool is_layer = false;
  /// The most recently used comes first.
  std::vector<CacheEntry> entries{};
};

struct Pruned {
  /// Files removed: damaged entries, entries over the cap, and what killed processes left behind.
  std::int64_t damaged = 0, evicted = 0, leftovers = 0;
  std::int64_t freed_bytes = 0, kept = 0, kept_bytes = 0;
};

/// Reads and checks every entry of the writable directory, and then of each layer.
GEMMSMITH_EXPORT std::vector<CacheListing> list_cache(const ContextOptions& options = {});

/// Removes from the writable directory what is of no use, and then the least recently used entries
/// until the cap is met. It touches only gemmsmith's files, and other processes may keep running.
GEMMSMITH_EXPORT Pruned prune_cache(const ContextOptions& options = {});

}  // namespace gemmsmith
