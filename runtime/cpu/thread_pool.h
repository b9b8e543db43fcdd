// The threads that all CPU launches of a process share.
#pragma once

namespace gemmsmith::cpu {

/// Calls `work(context)` on this thread, and on up to `helpers` others that are free before that
/// call returns. It must therefore share out its own work, and be able to do it all alone.
/// Returns when every call has. Safe from many threads at once, and in the child of a fork.
void run_with_helpers(int helpers, void (*work)(void*) noexcept, void* context);

template <class Work>
void run_with_helpers(int helpers, Work work) {
  run_with_helpers(
      helpers, [](void* context) noexcept { (*static_cast<Work*>(context))(); }, &work);
}

}  // namespace gemmsmith::cpu
