#include "stock.h"

#include <algorithm>
#include <utility>

#include "util/byte_size.h"
#include "util/fail.h"

namespace gemmsmith {

Stock::Stock(Builder& builder, const Compiler& compiler, std::vector<Key> keys)
    : builder_(builder), compiler_(compiler), keys_(std::move(keys)), pin_(builder.quota(), keys_) {
  for (const Location& location : builder.settings().locations) {
    caches_.emplace_back(location);
    // A named directory is shipped without the layers that were there when it was filled.
    if (location.kind == Location::named) break;
  }
}

void Stock::add(std::span<const Source> sources) const {
  const std::vector<Binary> binaries = builder_.build(sources, compiler_);
  if (only_checks()) return;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (holds(Key(sources[i]))) continue;
    if (const Fault fault = builder_.store(sources[i], binaries[i])) {
      fail(Status::runtime_failed, "the kernels could not be stored. {}", *fault);
    }
  }
}

void Stock::require_lasting(std::span<const Key> added) const {
  if (only_checks()) return;
  const Cache& cache = caches_.front();
  const std::string& directory = cache.location().root.native();
  const auto is_gone = [this](const Key& key) { return !holds(key); };
  if (const auto gone = std::ranges::count_if(added, is_gone); gone > 0) {
    fail(Status::runtime_failed,
         "{} of the {} kernels have been removed from {} meanwhile. Raise the cap of all that "
         "share it, or name another directory.",
         gone, added.size(), directory);
  }
  std::int64_t bytes = 0;
  for (const Key& key : keys_) bytes += cache.bytes_of(key);
  if (const std::int64_t cap = builder_.settings().max_bytes; bytes > cap) {
    fail(Status::runtime_failed,
         "the kernels take {} in {}, whose cap is {}, so the next store would evict them. Raise "
         "--cache-max-size or GEMMSMITH_CACHE_MAX_SIZE.",
         format_byte_size(bytes), directory, format_byte_size(cap));
  }
}

std::int64_t Stock::stored() const {
  return std::ranges::count_if(
      keys_, [this](const Key& key) { return caches_.front().bytes_of(key) > 0; });
}

bool Stock::holds(const Key& key) const {
  return std::ranges::any_of(caches_, [&](const Cache& cache) {
    const std::optional<Binary> binary = cache.load(key).binary;
    return binary && (!compiler_.flaw_of || compiler_.flaw_of(*binary).empty());
  });
}

}  // namespace gemmsmith
