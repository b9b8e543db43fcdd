// Memory for packed operands and partial sums.
#pragma once

#include <cstddef>

namespace gemmsmith::cpu {

/// The calling thread's own, aligned to a page and valid until it asks again. It only grows, so a
/// launch allocates only if it needs more than all before it. Null if there is no memory.
std::byte* thread_scratch(std::size_t bytes) noexcept;

}  // namespace gemmsmith::cpu
