#pragma once

#include <cstddef>
#include <functional>

namespace gemmsmith {

/// Calls `task` for each index below `count`, on the cores that this process may use. After an
/// exception no further task starts, and that of the lowest index is thrown again.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace gemmsmith
