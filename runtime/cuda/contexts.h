// CUDA contexts, which belong to the host program. A kernel is loaded in none of them, and runs in
// that of the stream it is launched on.
#pragma once

#include "cuda/driver.h"
#include "gemmsmith/gemm.h"

namespace gemmsmith::cuda {

/// Null if this thread has none.
ContextHandle current_context();

/// The same, but null for a green context, which has only a part of its device and may soon go.
ContextHandle current_whole_context();

/// It is never released: the host program may go on using it.
ContextHandle primary_context(int device);

/// Makes a context current on this thread, for a scope. Null changes nothing.
class ScopedContext {
 public:
  explicit ScopedContext(ContextHandle context);
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  bool entered_;
};

/// Where the default stream of a thread that has no context lies.
struct Home {
  int device;
  /// Null for the device's primary context.
  ContextHandle context;

  /// If the thread has no context, lends it that of `stream`.
  [[nodiscard]] ScopedContext enter(Stream stream) const;
};

/// For a scope, lets this thread do what would otherwise break a graph's capture, in any thread.
class BesideCaptures {
 public:
  BesideCaptures() { driver().exchange_capture_mode.status(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { driver().exchange_capture_mode.status(&mode_); }

 private:
  static constexpr int kRelaxed = 2;
  int mode_ = kRelaxed;
};

}  // namespace gemmsmith::cuda
