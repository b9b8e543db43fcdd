#pragma once

#include <sched.h>

#include <algorithm>
#include <thread>

namespace gemmsmith {

/// Those that the process may run on. In a container, `hardware_concurrency` may count the whole
/// machine.
inline int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace gemmsmith
