#include "cuda/contexts.h"

namespace gemmsmith::cuda {

ContextHandle current_context() {
  ContextHandle context = nullptr;
  check(driver().current_context.status(&context), "find the current context");
  return context;
}

ContextHandle current_whole_context() {
  ContextHandle context = current_context();
  void* green = nullptr;
  if (context != nullptr && driver().stream_green_context.exists()) {
    check(driver().stream_green_context.status(nullptr, &green), "query the current context");
  }
  return green == nullptr ? context : nullptr;
}

ContextHandle primary_context(int device) {
  ContextHandle context = nullptr;
  check(driver().retain_primary_context.status(&context, device), "start a context");
  return context;
}

ScopedContext::ScopedContext(ContextHandle context) : entered_(context != nullptr) {
  if (entered_) check(driver().push_context.status(context), "enter the context");
}

ScopedContext::~ScopedContext() {
  ContextHandle popped = nullptr;
  if (entered_) driver().pop_context.status(&popped);
}

ScopedContext Home::enter(Stream stream) const {
  ContextHandle lent = nullptr;
  // A default stream has no context but the thread's.
  if (current_context() == nullptr && driver().stream_context.status(stream, &lent) != 0) {
    lent = context != nullptr ? context : primary_context(device);
  }
  return ScopedContext(lent);
}

}  // namespace gemmsmith::cuda
