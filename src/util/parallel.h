#pragma once

#include <cstddef>
#include <functional>

namespace gemmsmith {

/// Those that the process may run on. In a container, `hardware_concurrency` may count the whole
/// machine.
int usable_cores();

/// Calls `task` for each index below `count`, on the cores that this process may use. A thread
/// takes `grain` indices at a time. After an exception no more are taken, and that of the lowest
/// index is thrown again.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& task,
                     std::size_t grain = 1);

}  // namespace gemmsmith
