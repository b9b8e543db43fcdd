// Child processes: another program, with no shell in between, or a copy of this one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith {

struct Outcome {
  /// How the program failed, such as "signal 11". Empty if it did not.
  std::string failure;
  std::string output, errors;
};

/// Waits for the program `arguments[0]`, which is looked for on the PATH if it has no slash.
/// Safe to call from many threads at once.
Outcome run_program(const std::vector<std::string>& arguments, std::string_view input = {});

/// What `question` returns in a fork of this process, which nothing that it does can then affect.
/// Nothing if there can be no child, or if it throws, crashes or hangs.
std::optional<std::string> ask_child(const std::function<std::string()>& question);

}  // namespace gemmsmith
