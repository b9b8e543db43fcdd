// Throwing an `Error` with a formatted message.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "gemmsmith/error.h"
#include "util/text.h"

namespace gemmsmith {

/// Host programs print what they catch, and the values may come from anyone's file.
template <class... Values>
[[noreturn]] void fail(Status status, fmt::format_string<Values...> message, Values&&... values) {
  throw Error(status, without_controls(fmt::format(message, std::forward<Values>(values)...)));
}

template <class... Values>
[[noreturn]] void reject(fmt::format_string<Values...> message, Values&&... values) {
  fail(Status::invalid_argument, message, std::forward<Values>(values)...);
}

}  // namespace gemmsmith
