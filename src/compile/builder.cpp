#include "compile/builder.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "cache/cache.h"
#include "compile/messages.h"
#include "compile/spills.h"
#include "gemmsmith/fields.h"
#include "util/byte_size.h"
#include "util/fail.h"
#include "util/fork.h"
#include "util/parallel.h"

namespace gemmsmith {
namespace {

using Clock = std::chrono::steady_clock;

thread_local const std::string* current_purpose = nullptr;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

struct Builder::State {
  explicit State(const ContextOptions& options)
      : settings(options),
        caches(settings.locations.begin(), settings.locations.end()),
        quota(caches.front(), settings.max_bytes),
        messages(options, settings),
        before_compiling(options.before_compiling) {}

  /// Looks in memory, and then in each directory. Sets `passed_over` if an entry is unusable.
  std::optional<Binary> find(const Key& key, const Source& source, const Compiler& compiler,
                             std::string& passed_over) {
    if (auto binary = recall(key)) return binary;
    for (const Cache& cache : caches) {
      auto [binary, flaw] = load(cache, key, source, compiler);
      if (binary) return std::move(binary);
      if (flaw.empty()) continue;
      count({.unusable = 1});
      messages.log(fmt::format("passed over {}, which is {}", cache.entry_path(key), flaw));
      passed_over = fmt::format(" {} is {}.", cache.entry_path(key), flaw);
    }
    return std::nullopt;
  }

  std::optional<Binary> recall(const Key& key) {
    const std::scoped_lock lock(mutex);
    const auto found = unstored.find(key);
    if (found == unstored.end()) return std::nullopt;
    ++counters.cached;
    return found->second;
  }

  Cache::Lookup load(const Cache& cache, const Key& key, const Source& source,
                     const Compiler& compiler) {
    const auto start = Clock::now();
    Cache::Lookup lookup = cache.load(key);
    if (!lookup.binary) return lookup;
    if (std::string flaw = compiler.flaw_of ? compiler.flaw_of(*lookup.binary) : "";
        !flaw.empty()) {
      return {.flaw = std::move(flaw)};
    }
    count({.cached = 1,
           .load_seconds = seconds_since(start),
           .from_layers = cache.location().kind == Location::layer ? 1 : 0});
    if (messages.logs()) {
      messages.log(fmt::format("found {} in {}", source.name, cache.entry_path(key)));
    }
    return lookup;
  }

  /// Applies the miss policy. `what` says which kernels are missing, and `faults` may say why.
  void permit_compiling(const std::string& what, std::string faults) {
    std::string searched;
    for (const Cache& cache : caches) {
      const Location& at = cache.location();
      if (!at.root.empty())
        searched += (searched.empty() ? " Searched: " : ", ") + at.root.native();
      const Component component = cache.component();
      if (component.found) continue;
      if (at.kind == Location::layer) messages.warn_once(at.root, component.detail);
      if (at.kind == Location::layer || cache.check_trust()) faults += ' ' + component.detail;
    }
    if (!searched.empty()) searched += '.';
    constexpr std::string_view kRemedy =
        "Run gemmsmith precompile for this problem, with the same release, options and chip";
    if (settings.on_miss == OnMiss::fail) {
      fail(Status::cache_miss, "{}, and on_miss is fail.{}{} {}, or set on_miss to compile.", what,
           searched, faults, kRemedy);
    }
    if (settings.on_miss == OnMiss::warn) {
      messages.warn(fmt::format("{}. Compiling now.{} {}.", what, searched, kRemedy));
    }
  }

  Binary compile_once(const Key& key, const Source& source, const Compiler& compiler) {
    const Cache& cache = caches.front();
    const std::scoped_lock among_threads(turn_of(key));
    if (auto binary = recall(key)) return std::move(*binary);
    auto among_processes = cache.lock(key);
    if (auto binary = load(cache, key, source, compiler).binary) return std::move(*binary);

    const auto start = Clock::now();
    Binary binary = compiler.compile(source);
    const double seconds = seconds_since(start);
    count({.compiled = 1, .compile_seconds = seconds});
    messages.log(fmt::format("compiled {} for {} in {:.0f} ms", source.name,
                             short_architecture(source), seconds * 1e3));
    if (spills(binary)) {
      messages.warn(fmt::format(
          "{} spills registers on {} with {}. It is right, but may be slow: try a smaller tile.",
          source.name, source.architecture, binary.compiler));
    }

    // The entry is never read back: NFS may hide a file that another host has just written.
    const Cache::Stored stored = cache.store(key, source, binary);
    among_processes.reset();
    if (stored.fault) {
      messages.warn_once("store",
                         *stored.fault + " Until then, each process compiles its kernels anew.");
      const std::scoped_lock lock(mutex);
      unstored.emplace(key, binary);
      ++counters.unstored;
    } else {
      make_room(stored.bytes);
    }
    return binary;
  }

  void make_room(std::int64_t bytes) {
    const auto [evicted, fault] = quota.charge(bytes);
    if (fault) messages.warn_once("evict", *fault + " Until then, the cache may outgrow its cap.");
    if (evicted.empty()) return;
    count({.evicted = std::ssize(evicted)});
    const std::string cap = format_byte_size(settings.max_bytes);
    messages.log(fmt::format("evicted {} of the kernels in {}, whose cap is {}", evicted.size(),
                             caches.front().location().root.native(), cap));
    const std::scoped_lock lock(mutex);
    if (std::ranges::any_of(evicted, [&](const auto& x) { return turns.contains(x.key); })) {
      messages.warn_once("cap",
                         fmt::format("The cache's cap of {} evicts kernels that this process "
                                     "has just compiled. Raise GEMMSMITH_CACHE_MAX_SIZE.",
                                     cap));
    }
  }

  Mutex& turn_of(const Key& key) {
    const std::scoped_lock lock(mutex);
    return turns[key];
  }

  void count(const Counters& more) {
    const std::scoped_lock lock(mutex);
    for_each_field<Counters>([&](const auto& field) { field.of(counters) += field.of(more); });
  }

  std::vector<Binary> build(std::span<const Source> sources, const Compiler& compiler) {
    const std::vector<Key> keys(sources.begin(), sources.end());
    std::map<Key, std::optional<Binary>> found;
    std::vector<std::size_t> misses;
    std::string passed_over;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (found.contains(keys[i])) continue;
      if (!found.emplace(keys[i], find(keys[i], sources[i], compiler, passed_over)).first->second)
        misses.push_back(i);
    }

    if (!misses.empty()) {
      count({.missed = std::ssize(misses)});
      const Source& first = sources[misses.front()];
      const std::string what = fmt::format(
          "The cache lacks {} of {} kernels{} on {}, such as {}", misses.size(), found.size(),
          current_purpose != nullptr ? fmt::format(" for [{}]", *current_purpose) : "",
          short_architecture(first), first.name);
      messages.log(what);
      permit_compiling(what, passed_over);
      messages.deliver();
      try {
        run_in_parallel(misses.size(), [&](std::size_t miss) {
          if (before_compiling) before_compiling();
          const std::size_t i = misses[miss];
          found.at(keys[i]) = compile_once(keys[i], sources[i], compiler);
        });
      } catch (const Error& error) {
        if (error.status() != Status::unavailable) throw;
        fail(Status::unavailable, "{}, and there is no compiler: {}", what, error.what());
      }
    }

    std::vector<Binary> binaries;
    binaries.reserve(keys.size());
    for (const Key& key : keys) binaries.push_back(found.at(key).value());
    return binaries;
  }

  const CacheSettings settings;
  /// The writable one, and then the layers.
  const std::deque<Cache> caches;
  Quota quota;
  Messages messages;
  const std::function<void()> before_compiling;

  /// Guards the members below it.
  Mutex mutex;
  /// Where the threads that miss one key meet, even if the cache can hold no lock. A turn also
  /// keeps forks out of the compiler.
  std::map<Key, Mutex> turns;
  /// Stand in for entries that could not be stored.
  std::map<Key, Binary> unstored;
  Counters counters;
};

Builder::Purpose::Purpose(std::string problem)
    : problem_(std::move(problem)), outer_(std::exchange(current_purpose, &problem_)) {}

Builder::Purpose::~Purpose() { current_purpose = outer_; }

Builder::Builder(const ContextOptions& options) : state_(std::make_unique<State>(options)) {}

Builder::~Builder() = default;

std::vector<Binary> Builder::build(std::span<const Source> sources, const Compiler& compiler) {
  std::vector<Binary> binaries;
  try {
    binaries = state_->build(sources, compiler);
  } catch (...) {
    state_->messages.deliver();
    throw;
  }
  state_->messages.deliver();
  return binaries;
}

Fault Builder::store(const Source& source, const Binary& binary) {
  Cache::Stored stored = state_->caches.front().store(Key(source), source, binary);
  if (!stored.fault) state_->make_room(stored.bytes);
  state_->messages.deliver();
  return std::move(stored.fault);
}

const CacheSettings& Builder::settings() const { return state_->settings; }

Quota& Builder::quota() { return state_->quota; }

void Builder::warn_once(const std::string& topic, std::string_view text) {
  state_->messages.warn_once(topic, text);
  state_->messages.deliver();
}

Counters Builder::counters() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->counters;
}

std::vector<Component> Builder::cache_components() const {
  std::vector<Component> components;
  for (const Cache& cache : state_->caches) components.push_back(cache.component());
  return components;
}

}  // namespace gemmsmith
