#include "compile/builder.h"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "cache/cache.h"
#include "compile/parallel.h"

namespace gemmsmith {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Where the threads that miss one key meet, even if the cache can hold no lock.
struct Slot {
  std::mutex mutex;
  /// Stands in for an entry that could not be stored.
  std::optional<Binary> unstored;
};

}  // namespace

struct Builder::State {
  explicit State(const ContextOptions& options) : cache(options.cache_dir), warn(options.warn) {}

  std::optional<Binary> load(const Key& key) {
    const auto start = Clock::now();
    auto binary = cache.load(key);
    if (binary) count({.cached = 1, .load_seconds = seconds_since(start)});
    return binary;
  }

  Binary compile_once(const Key& key, const Source& source, const Compiler& compiler) {
    Slot& slot = slot_of(key);
    const std::scoped_lock among_threads(slot.mutex);
    if (slot.unstored) {
      count({.cached = 1});
      return *slot.unstored;
    }
    const auto among_processes = cache.lock(key);
    if (auto binary = load(key)) return std::move(*binary);

    const auto start = Clock::now();
    Binary binary = compiler(source);
    count({.compiled = 1, .compile_seconds = seconds_since(start)});
    // The entry is never read back: NFS may hide a file that another host has just written.
    if (auto fault = cache.store(key, source, binary)) {
      slot.unstored = binary;
      const std::scoped_lock lock(mutex);
      store_fault = std::move(fault);
    }
    return binary;
  }

  /// Called with no lock held, since the callback may use the context.
  void warn_once() {
    std::unique_lock lock(mutex);
    const std::optional<std::string> fault = store_fault;
    lock.unlock();
    if (fault && warn && !warned.exchange(true)) {
      warn(*fault + " Until then, each process compiles its kernels anew.");
    }
  }

  Slot& slot_of(const Key& key) {
    const std::scoped_lock lock(mutex);
    return slots[key];
  }

  void count(const Counters& more) {
    const std::scoped_lock lock(mutex);
    counters.compiled += more.compiled;
    counters.cached += more.cached;
    counters.compile_seconds += more.compile_seconds;
    counters.load_seconds += more.load_seconds;
  }

  const Cache cache;
  const decltype(ContextOptions::warn) warn;
  std::atomic<bool> warned = false;

  /// Guards the members below it.
  std::mutex mutex;
  std::map<Key, Slot> slots;
  std::optional<std::string> store_fault;
  Counters counters;
};

Builder::Builder(const ContextOptions& options) : state_(std::make_unique<State>(options)) {}

Builder::~Builder() = default;

std::vector<Binary> Builder::build(std::span<const Source> sources, const Compiler& compiler) {
  const std::vector<Key> keys(sources.begin(), sources.end());
  std::map<Key, std::optional<Binary>> found;
  std::vector<std::size_t> misses;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (found.contains(keys[i])) continue;
    if (!found.emplace(keys[i], state_->load(keys[i])).first->second) misses.push_back(i);
  }

  run_in_parallel(misses.size(), [&](std::size_t miss) {
    const std::size_t i = misses[miss];
    found.at(keys[i]) = state_->compile_once(keys[i], sources[i], compiler);
  });
  state_->warn_once();

  std::vector<Binary> binaries;
  binaries.reserve(keys.size());
  for (const Key& key : keys) binaries.push_back(found.at(key).value());
  return binaries;
}

Counters Builder::counters() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->counters;
}

Component Builder::cache_component() const { return state_->cache.component(); }

}  // namespace gemmsmith
