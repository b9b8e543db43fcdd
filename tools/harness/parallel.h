#pragma once

#include <cstdint>
#include <functional>

namespace gemmsmith::harness {

/// Calls `work(i)` for each i below `count`, with a thread on each core that the process may use.
/// A thread takes `grain` values at a time. Rethrows the first exception once all have stopped.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& work,
                  std::int64_t grain = 1);

}  // namespace gemmsmith::harness
