// Calling a C library that was opened at run time, with no headers of its own.
#pragma once

#include <functional>
#include <memory>

#include "util/fail.h"
#include "util/shared_library.h"

namespace gemmsmith {

struct CLibrary {
  SharedLibrary file;
  /// Says what a status means. It may return null.
  std::function<const char*(int)> status_text;
};

/// A function that returns a status, which is 0 for success. An older library may lack it, and then
/// only a call fails, with `Status::unavailable`.
template <class... Parameters>
class CFunction {
 public:
  /// `library` must outlive this.
  CFunction(const CLibrary& library, const char* name)
      : function_(reinterpret_cast<int (*)(Parameters...)>(library.file.find(name))),
        library_(&library),
        name_(name) {}

  [[nodiscard]] bool exists() const { return function_ != nullptr; }

  /// Calls it, and returns the status.
  int status(Parameters... arguments) const {
    if (!exists()) library_->file.refuse_missing(name_);
    return function_(arguments...);
  }

  /// Calls it, and throws `Status::runtime_failed` unless it succeeds.
  void operator()(Parameters... arguments) const {
    const int result = status(arguments...);
    if (result == 0) return;
    const char* text = library_->status_text(result);
    fail(Status::runtime_failed, "{} failed with {} ({}).", name_,
         text != nullptr ? text : "an error", result);
  }

  /// Takes over a handle, which this function destroys.
  [[nodiscard]] std::shared_ptr<void> own(void* handle) const {
    return {handle, [this](void* old) { status(old); }};
  }

 private:
  int (*function_)(Parameters...);
  const CLibrary* library_;
  const char* name_;
};

}  // namespace gemmsmith
