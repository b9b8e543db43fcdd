// A cache directory and a compiler that counts its calls.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <iterator>
#include <vector>

#include "cache/cache.h"
#include "compile/builder.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith::test {

namespace fs = std::filesystem;

inline Source source(const std::string& text = "text") {
  return {.name = "entry", .text = text, .architecture = "sm_90a", .options = {"-a", "-b"}};
}

inline Binary translate(const Source& given) {
  return {.bytes = std::string("\0code of ", 9) + given.text, .compiler = "Test 1.0", .log = "log"};
}

/// The writable cache that `cache_dir` and the environment choose.
inline Cache cache_at(const fs::path& cache_dir) {
  return Cache(CacheSettings({.cache_dir = cache_dir}).locations.front());
}

inline std::ptrdiff_t count_files(const fs::path& directory) {
  return std::distance(fs::directory_iterator(directory), {});
}

/// Runs `action` in a child process, which succeeds if it returns true.
template <class Action>
pid_t start_process(const Action& action) {
  const pid_t child = fork();
  if (child == 0) [&]() noexcept { _exit(action() ? 0 : 1); }();
  REQUIRE(child > 0);
  return child;
}

inline bool succeeded(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

struct CacheFixture {
  /// Builds with a new `Builder`, as a new process would. Returns whether the result is right.
  bool build(const Source& given = source()) {
    return Builder(options).build({&given, 1}, compiler).at(0).bytes == translate(given).bytes;
  }

  [[nodiscard]] fs::path entry() const {
    return cache_at(options.cache_dir).entry_path(Key(source()));
  }

  [[nodiscard]] bool warned_once(std::string_view part) const {
    return warnings.size() == 1 && warnings[0].find(part) != std::string::npos;
  }

  ScratchDirectory scratch;
  std::vector<std::string> warnings;
  ContextOptions options{.cache_dir = scratch.path() / "cache",
                         .warn = [this](std::string_view text) { warnings.emplace_back(text); }};
  std::atomic<int> compilations = 0;
  Compiler compiler = [this](const Source& given) {
    ++compilations;
    return translate(given);
  };
};

}  // namespace gemmsmith::test
