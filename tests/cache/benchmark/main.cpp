// Times the cache against the system calls that it cannot do without, in a directory under $TMPDIR.
// Each pair takes turns, and each figure is the median of the turns.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>

#include "cache/cache.h"
#include "cache/quota.h"
#include "core/byte_size.h"
#include "support/scratch.h"

namespace gemmsmith::test {
namespace {

constexpr int kTurns = 101, kCallsInTurn = 20, kCalls = kTurns * kCallsInTurn;

/// Takes the number of the call.
using Action = std::function<void(int)>;

void require(bool condition) {
  if (!condition) fail(Status::runtime_failed, "a file could not be written or read");
}

void compare(std::string_view what, const Action& ours, const Action& base) {
  const std::array actions{ours, base};
  std::array<std::vector<double>, 2> us;
  for (int turn = 0; turn < kTurns; ++turn) {
    for (const int side : {turn % 2, 1 - turn % 2}) {
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < kCallsInTurn; ++call) actions[side](turn * kCallsInTurn + call);
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      us[side].push_back(time.count() / kCallsInTurn);
    }
  }
  for (auto& turns : us) std::ranges::sort(turns);
  const double first = us[0][kTurns / 2], second = us[1][kTurns / 2];
  fmt::print("{:<50} {:7.1f} us {:7.1f} us {:6.2f}x\n", what, first, second, first / second);
}

/// A cache, and `count` kernels of `bytes` each that it does not hold yet.
struct Shelf {
  Shelf(int count, std::size_t bytes) : binary{std::string(bytes, 'x'), "a stand-in", ""} {
    for (int i = 0; i < count; ++i) keys.emplace_back(Source{"entry", std::to_string(i), "", {}});
  }

  void store(int i) {
    const Cache::Stored stored = cache.store(keys[i], source, binary);
    require(!stored.fault && !quota.charge(stored.bytes).fault);
  }

  ScratchDirectory scratch;
  Cache cache{{.root = scratch.path()}};
  Cache layer{{.root = scratch.path(), .kind = Location::layer}};
  Quota quota{cache, std::int64_t{4} << 30};
  Source source{"entry", "", "sm_90a", {}};
  Binary binary;
  std::vector<Key> keys;
};

void compare_with_system_calls(std::size_t bytes) {
  Shelf shelf(kCalls, bytes), bare(kCalls, bytes);
  std::filesystem::create_directory(bare.cache.folder());
  std::vector<std::string> paths;
  paths.reserve(kCalls);
  for (const Key& key : bare.keys) paths.push_back(bare.cache.entry_path(key));
  const std::string temporary = paths[0] + ".tmp",
                    size = format_byte_size(std::ssize(shelf.binary.bytes));
  std::string entry = encode_entry(shelf.keys[0], shelf.source, shelf.binary);

  compare(
      fmt::format("write {} : open, write, close, rename", size), [&](int i) { shelf.store(i); },
      [&](int i) {
        const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0664);
        require(write(file, entry.data(), entry.size()) == std::ssize(entry) && close(file) == 0 &&
                std::rename(temporary.c_str(), paths[i].c_str()) == 0);
      });

  const auto bare_read = [&](int i) {
    const int file = open(paths[i].c_str(), O_RDONLY);
    struct stat status {};
    require(fstat(file, &status) == 0 &&
            read(file, entry.data(), status.st_size) == std::ssize(entry) && close(file) == 0);
  };
  // The first read of a file also updates its access time.
  for (int i = 0; i < kCalls; ++i) {
    bare_read(i);
    require(shelf.layer.load(shelf.keys[i]).binary.has_value());
  }
  for (const Cache* cache : {&shelf.layer, &shelf.cache}) {
    compare(
        fmt::format("read {}{} : open, fstat, read, close", size,
                    cache == &shelf.layer ? ", layer" : ""),
        [&](int i) { require(cache->load(shelf.keys[i]).binary.has_value()); }, bare_read);
  }
}

void compare_populations() {
  constexpr std::size_t kBytes = 8 << 10;
  Shelf many(20'000, kBytes), few(200, kBytes);
  for (Shelf* shelf : {&many, &few}) {
    for (int i = 0; i < std::ssize(shelf->keys); ++i) shelf->store(i);
    std::ranges::shuffle(shelf->keys, std::mt19937(shelf->keys.size()));
  }
  const auto hit = [](const Shelf& shelf, int in_use) {
    return [&shelf, in_use](int i) {
      require(shelf.cache.load(shelf.keys[i % in_use]).binary.has_value());
    };
  };
  std::vector<Key> absent;
  absent.reserve(kCalls);
  for (int i = 0; i < kCalls; ++i) absent.emplace_back(Source{"absent", std::to_string(i), "", {}});
  const auto miss = [&absent](const Shelf& shelf) {
    return [&](int i) { require(!shelf.cache.load(absent[i]).binary); };
  };
  compare("hit on 200 of 20,000 : on 200 of 200", hit(many, 200), hit(few, 200));
  // Here only one side finds its bytes in the processor's caches.
  compare("hit on any of 20,000 : on 200 of 200", hit(many, 20'000), hit(few, 200));
  compare("miss among 20,000 : among 200", miss(many), miss(few));

  const auto start = std::chrono::steady_clock::now();
  require(Inventory(many.cache).entries().size() == many.keys.size());
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  fmt::print("listing 20,000, at a process's first store: {:.0f} ms\n", time.count());
}

}  // namespace
}  // namespace gemmsmith::test

int main() {
  for (const std::size_t kib : {8, 32, 128}) gemmsmith::test::compare_with_system_calls(kib << 10);
  gemmsmith::test::compare_populations();
}
