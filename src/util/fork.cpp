#include "util/fork.h"

#include <pthread.h>

namespace gemmsmith {
namespace {

// Scopes read and a fork writes. If readers went first, a fork would wait for a whole plan's
// kernels, and not only for those under way.
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kUnlocked;
thread_local int depth = 0;

// A driver or a compiler may itself fork inside a scope, and must not wait for that one.
void before_fork() {
  if (depth == 0) pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  if (depth == 0) pthread_rwlock_unlock(&gate);
}

// The lock knows its writer by a thread ID, which the child does not keep.
void in_child() {
  if (depth == 0) gate = kUnlocked;
}

[[maybe_unused]] const int kHandlers = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

void NoFork::enter() {
  if (depth++ == 0) pthread_rwlock_rdlock(&gate);
}

void NoFork::leave() {
  if (--depth == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace gemmsmith
