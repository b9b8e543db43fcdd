// A hung or crashed kernel leaves no way on but to name it and end the process.
#pragma once

#include <string>
#include <string_view>
#include <thread>

namespace gemmsmith::test {

/// Prints a whole line at once, since several test programs may share the terminal.
void print_line(std::string_view line);

/// Prints "FATAL <what>: <why>", and exits with status 3.
[[noreturn]] void abandon(std::string_view what, std::string_view why);

/// Abandons the run if it lives for longer than `Settings::patience`.
class Watchdog {
 public:
  explicit Watchdog(std::string what);

 private:
  std::jthread thread_;
};

}  // namespace gemmsmith::test
