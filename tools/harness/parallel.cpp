#include "harness/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "util/cores.h"
#include "util/math.h"

namespace gemmsmith::harness {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& work,
                  std::int64_t grain) {
  grain = std::max<std::int64_t>(grain, 1);
  std::atomic<std::int64_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto serve = [&] {
    try {
      for (std::int64_t first = 0; (first = next.fetch_add(grain)) < count;) {
        for (std::int64_t i = first; i < std::min(first + grain, count); ++i) work(i);
      }
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    const std::int64_t threads = std::min<std::int64_t>(usable_cores(), ceil_div(count, grain));
    std::vector<std::jthread> others;
    for (std::int64_t i = 1; i < threads; ++i) others.emplace_back(serve);
    serve();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gemmsmith::harness
