// The kernels that a precompilation owes to later processes.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "cache/cache.h"
#include "cache/quota.h"
#include "compile/builder.h"

namespace gemmsmith {

/// A server needs only the binary, from wherever it comes. This also sees to it that the entry is
/// on disk and stays there. Safe to use from many threads at once.
class Stock {
 public:
  /// `keys` are distinct, and include those of other shards. While this lives, `builder` evicts
  /// none of them.
  Stock(Builder& builder, const Compiler& compiler, std::vector<Key> keys);

  /// Builds them. What lay in a layer is copied, if the user has named a directory to fill.
  void add(std::span<const Source> sources) const;
  /// Throws `Error` if one of `added` is gone, or if the cap is too small for the stock to last.
  void require_lasting(std::span<const Key> added) const;
  /// How many of the keys have an entry in the writable directory.
  [[nodiscard]] std::int64_t stored() const;

 private:
  [[nodiscard]] bool holds(const Key& key) const;
  [[nodiscard]] bool only_checks() const { return builder_.settings().on_miss == OnMiss::fail; }

  Builder& builder_;
  const Compiler& compiler_;
  std::vector<Key> keys_;
  Quota::Pin pin_;
  /// Where a kernel may lie. The first is the writable directory.
  std::deque<Cache> caches_;
};

}  // namespace gemmsmith
