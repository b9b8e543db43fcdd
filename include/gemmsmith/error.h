#pragma once

#include <stdexcept>
#include <string>

#include "gemmsmith/export.h"

namespace gemmsmith {

enum class Status {
  ok,
  invalid_argument,  ///< The request is wrong on every target.
  unsupported,       ///< The request is well formed, but this target cannot honour it.
  unavailable,       ///< A driver, device or compiler is missing.
  compile_failed,    ///< The message carries the compiler's log.
  runtime_failed,    ///< The driver or the operating system reported a failure.
  cache_miss,        ///< A kernel is in no cache, and `OnMiss::fail` forbids compiling it.
};

/// Every failure that gemmsmith reports. The message names the field, its value and the remedy.
class GEMMSMITH_EXPORT Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace gemmsmith
