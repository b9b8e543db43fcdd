#include "util/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "util/math.h"

namespace gemmsmith {

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& task,
                     std::size_t grain) {
  grain = std::max<std::size_t>(grain, 1);
  const std::size_t runs = ceil_div(count, grain);
  std::atomic<std::size_t> next = 0;
  std::vector<std::exception_ptr> errors(runs);
  const auto work = [&] {
    for (std::size_t run = next++; run < runs; run = next++) {
      try {
        for (std::size_t i = run * grain; i < std::min((run + 1) * grain, count); ++i) task(i);
      } catch (...) {
        errors[run] = std::current_exception();
        next = runs;
      }
    }
  };

  const std::size_t threads = std::min<std::size_t>(runs, usable_cores());
  std::vector<std::jthread> workers;
  try {
    while (workers.size() + 1 < threads) workers.emplace_back(work);
  } catch (const std::system_error&) {
    // A container may limit threads. Those that did start share the work.
  }
  work();
  workers.clear();

  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace gemmsmith
