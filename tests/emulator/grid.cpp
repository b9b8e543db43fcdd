#include "emulator/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "util/environment.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::emulator {

Place emulated_place;

namespace {

// `swapcontext` makes a system call, and a kernel switches at every MFMA. So a context only starts
// a fiber, and the compiler's own jumps do the rest.
using Jump = std::array<void*, 5>;

[[gnu::noinline]] void jump(Jump& to) { __builtin_longjmp(to.data(), 1); }
// Its callers must not look inside: other fibers change any register and any memory meanwhile.
[[gnu::noipa]] void switch_to(Jump& to, Jump& from) {
  if (__builtin_setjmp(from.data()) == 0) jump(to);
}

class Fiber {
 public:
  /// Runs the thread up to its next request, which is null if it has ended.
  Request* resume(const Launch& launch) {
    running = this;
    launch_ = &launch;
    if (started_) {
      switch_to(own_, scheduler);
    } else {
      start();
    }
    return request_;
  }

  void wait(Request* request) {
    request_ = request;
    switch_to(scheduler, own_);
  }

  static inline Fiber* running = nullptr;

 private:
  static constexpr std::size_t kStackBytes = 128 << 10;

  [[gnu::noinline]] void start() {
    started_ = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack_->data(), .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&context, serve, 0);
    if (__builtin_setjmp(scheduler.data()) == 0) setcontext(&context);
  }

  static void serve() {
    for (;;) {
      running->launch_->entry(running->launch_->argument);
      running->wait(nullptr);
    }
  }

  static inline Jump scheduler{};
  using Stack = std::array<char, kStackBytes>;
  std::unique_ptr<Stack> stack_ = std::make_unique_for_overwrite<Stack>();
  Jump own_{};
  bool started_ = false;
  const Launch* launch_ = nullptr;
  Request* request_ = nullptr;
};

class Block {
 public:
  Block(const Launch& launch, std::vector<Fiber>& fibers)
      : launch_(launch), fibers_(fibers), ended_(launch.threads) {}

  void run(bool backwards) {
    const unsigned waves = ceil_div(launch_.threads, kLanes);
    while (std::ranges::count(ended_, 0) > 0) {
      for (unsigned i = 0; i < waves; ++i) run_to_barrier((backwards ? waves - 1 - i : i) * kLanes);
    }
  }

 private:
  void run_to_barrier(unsigned first) {
    static const bool fnuz = chip() != "gfx950";
    for (;;) {
      Wave wave{};
      auto kind = Request::Kind::end;
      for (unsigned i = first; i < std::min(first + kLanes, launch_.threads); ++i) {
        if (ended_[i] != 0) continue;
        emulated_place.thread = i;
        const Request* request = wave[i - first] = fibers_[i].resume(launch_);
        ended_[i] = request == nullptr ? 1 : 0;
        if (request == nullptr) continue;
        if (kind != Request::Kind::end && kind != request->kind) {
          fail(Status::runtime_failed, "thread {} has parted from its wave", i);
        }
        kind = request->kind;
      }
      if (kind == Request::Kind::end || kind == Request::Kind::barrier) return;
      execute(wave, kind, fnuz);
    }
  }

  const Launch& launch_;
  std::vector<Fiber>& fibers_;
  std::vector<char> ended_;
};

}  // namespace

void emulated_execute(Request& request) { Fiber::running->wait(&request); }

const std::string& chip() {
  static const std::string name = environment("GEMMSMITH_TEST_TARGET");
  return name;
}

void run(const Launch& launch) {
  static std::mutex mutex;
  static std::vector<Fiber> fibers;
  const std::scoped_lock lock(mutex);
  if (fibers.size() < launch.threads) fibers.resize(launch.threads);
  std::vector<char> shared(launch.shared_bytes);
  try {
    for (unsigned block = 0; block < launch.blocks; ++block) {
      std::ranges::fill(shared, '\xff');
      emulated_place = {0, block, launch.threads, launch.blocks * launch.threads, shared.data()};
      Block(launch, fibers).run(block % 2 == 1);
    }
  } catch (const Error&) {
    fibers.clear();
    throw;
  }
}

}  // namespace gemmsmith::emulator
