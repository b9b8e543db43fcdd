#include "cpu/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>

namespace gemmsmith::cpu {
namespace {

// About what it costs to sleep and be woken, and long enough to bridge back-to-back launches.
constexpr std::chrono::microseconds kSpin{100};

template <class Condition>
bool spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return true;
}

// The pool's lock is held for a few instructions: far less time than sleeping on it takes.
std::unique_lock<std::mutex> acquire(std::mutex& mutex) {
  if (!mutex.try_lock() && !spin_until([&] { return mutex.try_lock(); })) mutex.lock();
  return {mutex, std::adopt_lock};
}

// Lives on the stack of the thread that launched it.
struct Job {
  void (*work)(void*) noexcept;
  void* context;
  int vacancies;
  /// The caller's rounding and flushing modes, without which bits would depend on the thread.
  std::fenv_t environment{};
  std::atomic<int> running = 0;
  Job* next = nullptr;
};

class Pool {
 public:
  void run(Job& job) {
    post(job);
    job.work(job.context);
    withdraw(job);
    const auto finished = [&] { return job.running == 0; };
    if (spin_until(finished)) return;
    std::unique_lock lock(mutex_);
    helper_left_.wait(lock, finished);
  }

 private:
  void post(Job& job) {
    const auto lock = acquire(mutex_);
    hire(job.vacancies);
    job.next = jobs_;
    jobs_ = &job;
    vacancies_ += job.vacancies;
    for (int i = std::min(job.vacancies, sleepers_); i > 0; --i) job_posted_.notify_one();
  }

  void withdraw(Job& job) {
    const auto lock = acquire(mutex_);
    Job** link = &jobs_;
    while (*link != &job) link = &(*link)->next;
    *link = job.next;
    vacancies_ -= job.vacancies;
  }

  void hire(int wanted) {
    if (workers_ >= wanted) return;
    // Workers inherit the mask, and so leave the host's signals to its own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this).detach();
    } catch (const std::exception&) {
      // The launch goes ahead with the threads that there are.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "gemmsmith");
    while (true) {
      Job& job = next_job();
      std::fesetenv(&job.environment);
      job.work(job.context);
      const auto lock = acquire(mutex_);
      if (--job.running == 0) helper_left_.notify_all();
    }
  }

  Job& next_job() {
    const auto wanted = [&] { return vacancies_ > 0; };
    while (true) {
      const bool seen = spin_until(wanted);
      auto lock = acquire(mutex_);
      if (!seen && !wanted()) {
        ++sleepers_;
        job_posted_.wait(lock);
        --sleepers_;
      }
      for (Job* job = jobs_; job != nullptr; job = job->next) {
        if (job->vacancies == 0) continue;
        --job->vacancies;
        --vacancies_;
        ++job->running;
        return *job;
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable job_posted_, helper_left_;
  Job* jobs_ = nullptr;
  /// Over all jobs. Changed under the lock, and watched without it.
  std::atomic<int> vacancies_ = 0;
  int workers_ = 0, sleepers_ = 0;
};

// Never destroyed, as its workers never end. The child of a fork has none of them, and perhaps a
// lock that one of them held, so it starts afresh.
std::atomic<Pool*> current_pool = nullptr;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });

Pool& pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

}  // namespace

void run_with_helpers(int helpers, void (*work)(void*) noexcept, void* context) {
  if (helpers == 0) return work(context);
  Job job{.work = work, .context = context, .vacancies = helpers};
  std::fegetenv(&job.environment);
  pool().run(job);
}

}  // namespace gemmsmith::cpu
