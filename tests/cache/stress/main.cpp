// Usage: gemmsmith_cache_stress [ROUNDS [SEED]]
//
// In each round, 32 processes race for the same kernels in a cold directory under $TMPDIR, and some
// are killed. In every fourth, a small cap and a process that prunes remove entries meanwhile.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <random>
#include <thread>

#include "compile/builder.h"
#include "gemmsmith/cache.h"
#include "support/scratch.h"
#include "util/fail.h"

namespace gemmsmith::test {
namespace {

namespace fs = std::filesystem;
using Microseconds = std::chrono::microseconds;

constexpr int kProcesses = 32, kKernels = 6;
// Half the time after which a lock that is still held would be given up on.
constexpr int kHangSeconds = 30;

/// In memory that the processes share: how often each compiled each kernel.
using Tally = std::array<std::array<std::atomic<int>, kKernels>, kProcesses>;

struct Totals {
  int survivors = 0, killed = 0, killed_writing = 0, compilations = 0;
  std::int64_t leftovers = 0;
};

void require(bool condition, std::string_view otherwise) {
  if (!condition) fail(Status::runtime_failed, "{}", otherwise);
}

class Round {
 public:
  Round(std::uint64_t seed, bool evicts, Tally& tally)
      : random_(seed), evicts_(evicts), tally_(tally) {
    for (std::string& code : codes_) {
      code.resize(between(8'000, 120'000));
      std::ranges::generate(code, [this] { return static_cast<char>(random_()); });
    }
    for (auto& counts : tally_) std::ranges::fill(counts, 0);
  }

  void run(Totals& totals) {
    std::array<int, 2> gate{};
    require(pipe(gate.data()) == 0, "there is no pipe");
    std::array<pid_t, kProcesses> children{};
    for (int i = 0; i < kProcesses; ++i) children[i] = start(i, gate);
    for (const int end : gate) close(end);

    std::array<bool, kProcesses> targeted{};
    for (int kills = between(1, kProcesses / 2); kills > 0; --kills) {
      std::this_thread::sleep_for(Microseconds(between(0, 2000)));
      const int victim = between(0, kProcesses - 1);
      targeted[victim] = true;
      kill(children[victim], SIGKILL);
    }

    std::array<int, kProcesses> statuses{};
    for (int i = 0; i < kProcesses; ++i) waitpid(children[i], &statuses[i], 0);
    std::array<int, kKernels> by_survivors{};
    for (int i = 0; i < kProcesses; ++i) {
      const int signal = WIFSIGNALED(statuses[i]) ? WTERMSIG(statuses[i]) : 0;
      require(signal != SIGALRM, "a process hung");
      const bool killed = signal == SIGKILL && targeted[i], survived = statuses[i] == 0;
      require(survived || killed || (signal == SIGXFSZ && dies_writing(i)), "a survivor failed");
      ++(survived ? totals.survivors : killed ? totals.killed : totals.killed_writing);
      for (int kernel = 0; kernel < kKernels; ++kernel) {
        totals.compilations += tally_[i][kernel];
        if (survived) by_survivors[kernel] += tally_[i][kernel];
      }
    }
    require(evicts_ || std::ranges::max(by_survivors) <= 1, "two survivors compiled one kernel");
    check_directory(totals);
  }

 private:
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  // A kill at a random moment would hardly ever fall inside a write.
  static bool dies_writing(int process) { return process % 8 == 1; }

  [[nodiscard]] ContextOptions options() const {
    return {.cache_dir = scratch_.path() / "cache",
            .on_miss = OnMiss::compile,
            .cache_max_bytes = evicts_ ? 150'000 : INT64_MAX};
  }

  pid_t start(int process, const std::array<int, 2>& gate) {
    const std::uint64_t seed = random_();
    const pid_t child = fork();
    require(child >= 0, "no process can be started");
    if (child > 0) return child;
    try {
      random_.seed(seed);
      alarm(kHangSeconds);
      if (dies_writing(process)) {
        const rlimit no_core{}, part_of_an_entry{4000, 4000};
        setrlimit(RLIMIT_CORE, &no_core);
        setrlimit(RLIMIT_FSIZE, &part_of_an_entry);
      }
      close(gate[1]);
      char none = 0;
      require(read(gate[0], &none, 1) == 0, "the gate did not open");
      for (int i = 0; evicts_ && process == 0 && i < 20; ++i) prune_cache(options());
      serve(process);
      _exit(0);
    } catch (const std::exception& error) {
      fmt::print(stderr, "process {}: {}\n", process, error.what());
      _exit(1);
    }
  }

  void serve(int process) {
    std::vector<Source> sources;
    sources.reserve(kKernels);
    for (int i = 0; i < kKernels; ++i) sources.push_back({"entry", std::to_string(i), "none", {}});
    std::ranges::shuffle(sources, random_);
    const Microseconds delay(between(0, 6000));

    Builder builder(options());
    const std::vector<Binary> binaries = builder.build(sources, [&](const Source& source) {
      const int kernel = std::stoi(source.text);
      ++tally_[process][kernel];
      std::this_thread::sleep_for(delay);
      return Binary{codes_[kernel], "a stand-in", ""};
    });
    for (int i = 0; i < kKernels; ++i) {
      require(binaries[i].bytes == codes_[std::stoi(sources[i].text)], "a kernel has wrong bytes");
    }
    require(builder.counters().unusable == 0, "a damaged entry was visible");
    require(builder.counters().unstored == 0, "an entry could not be stored");
  }

  void check_directory(Totals& totals) const {
    const std::vector<CacheEntry> entries = list_cache(options()).front().entries;
    require(evicts_ || entries.size() == kKernels, "an entry is missing");
    for (const CacheEntry& entry : entries) require(entry.flaw.empty(), entry.flaw);
    const Pruned pruned = prune_cache(options());
    totals.leftovers += pruned.leftovers;
    require(std::distance(fs::directory_iterator(options().cache_dir / "v1"), {}) == pruned.kept,
            "pruning left more than entries");
  }

  std::mt19937_64 random_;
  bool evicts_;
  Tally& tally_;
  ScratchDirectory scratch_;
  std::array<std::string, kKernels> codes_;
};

int run(int rounds, std::uint64_t seed) {
  void* shared =
      mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(shared != MAP_FAILED, "there is no shared memory");
  Tally& tally = *new (shared) Tally{};
  Totals totals;
  for (int round = 0; round < rounds; ++round) {
    try {
      Round(seed + round, round % 4 == 3, tally).run(totals);
    } catch (const std::exception& error) {
      fmt::print(stderr, "round {}: {}\n", round, error.what());
      return 1;
    }
  }
  fmt::print(
      "{} rounds of {} processes: {} survivors got the right bytes, {} were killed at random and "
      "{} in the middle of a write. {} compilations began, and pruning removed {} leftovers.\n",
      rounds, kProcesses, totals.survivors, totals.killed, totals.killed_writing,
      totals.compilations, totals.leftovers);
  return totals.killed + totals.killed_writing > 0 ? 0 : 1;
}

}  // namespace
}  // namespace gemmsmith::test

int main(int argc, char** argv) {
  return gemmsmith::test::run(argc > 1 ? std::stoi(argv[1]) : 200,
                              argc > 2 ? std::stoull(argv[2]) : 1);
}
