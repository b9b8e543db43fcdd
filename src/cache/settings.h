// What `ContextOptions` and the environment say about the cache, with the defaults filled in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "gemmsmith/context.h"

namespace gemmsmith {

struct Location {
  enum Kind { home, named, layer };

  /// Absolute, or empty where there is no home directory.
  std::filesystem::path root;
  Kind kind = named;
  /// The user vouches for whoever can write to it.
  bool trusted = false;

  /// Holds the entries.
  [[nodiscard]] std::filesystem::path folder() const { return root / "v1"; }
  [[nodiscard]] std::filesystem::path tuning_file() const { return root / "tuning.json"; }
};

struct CacheSettings {
  /// Throws `Error` for a value that means nothing.
  explicit CacheSettings(const ContextOptions& options);

  /// In the order of lookup. The first is the writable directory, and the others are layers.
  std::vector<Location> locations;
  OnMiss on_miss;
  std::int64_t max_bytes;
  /// $GEMMSMITH_LOG asks for messages on standard error.
  bool print_log;
};

}  // namespace gemmsmith
