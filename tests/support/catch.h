// Catch2, version 2 or 3, and what our tests add to it.
#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "gemmsmith/error.h"

namespace gemmsmith::test {

/// Ends the test case, which CTest then reports as skipped unless a check has already failed.
[[noreturn]] void skip(const std::string& reason);

/// Checks that `action` throws an `Error` with `status`, whose message holds each of `parts`.
void check_error(const std::function<void()>& action, Status status,
                 std::initializer_list<std::string_view> parts = {});

}  // namespace gemmsmith::test

/// CHECK_ERROR(validate(problem), Status::invalid_argument, "n is -1", "from 0 to");
#define CHECK_ERROR(expression, status, ...)                                            \
  do {                                                                                  \
    INFO(__FILE__ << ":" << __LINE__ << ": " << #expression);                           \
    ::gemmsmith::test::check_error([&] { (void)(expression); }, status, {__VA_ARGS__}); \
  } while (false)
