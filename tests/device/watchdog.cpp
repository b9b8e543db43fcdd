#include "device/watchdog.h"

#include <fmt/format.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "device/settings.h"

namespace gemmsmith::test {

void print_line(std::string_view line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void abandon(std::string_view what, std::string_view why) {
  print_line(fmt::format("FATAL {}: {}", what, why));
  // Exit handlers would wait for the kernel.
  std::_Exit(3);
}

Watchdog::Watchdog(std::string what)
    : thread_([what = std::move(what)](const std::stop_token& done) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any().wait_for(
            lock, done, std::chrono::seconds(settings().patience), [] { return false; });
        if (!done.stop_requested())
          abandon(what, fmt::format("hung for {} s", settings().patience));
      }) {}

}  // namespace gemmsmith::test
