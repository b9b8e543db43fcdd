// A line on standard error that is written over and over, if that is a terminal.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string_view>

#include "util/text.h"

namespace gemmsmith::cli {

class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { show(""); }

  /// The cursor returns to the line's start, so that a warning overwrites it.
  void show(std::string_view text) const {
    if (!on_terminal_) return;
    std::fputs(fmt::format("\x1b[K{}\r", without_controls(text, "")).c_str(), stderr);
  }

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace gemmsmith::cli
