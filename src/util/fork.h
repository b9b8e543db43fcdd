// The child of a fork has only the thread that called it. Any lock that another thread held, ours
// or a compiler's, would stay locked for ever. So a fork waits until no thread holds one.
#pragma once

#include <mutex>

namespace gemmsmith {

/// While one lives, `fork` in another thread waits. A thread may nest them.
///
/// Inside one, never call the host program or wait for a thread that has yet to make its own: the
/// thread that forks may hold what the host needs, such as Python's lock, and bars newcomers.
class NoFork {
 public:
  NoFork() { enter(); }
  NoFork(const NoFork&) = delete;
  NoFork& operator=(const NoFork&) = delete;
  ~NoFork() { leave(); }

 private:
  friend class Mutex;
  static void enter();
  static void leave();
};

/// A mutex that no child inherits locked. To hold it is to be inside a `NoFork`.
class Mutex {
 public:
  void lock() {
    NoFork::enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    NoFork::leave();
  }

 private:
  std::mutex mutex_;
};

}  // namespace gemmsmith
