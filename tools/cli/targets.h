// The targets and chips that the flags name.
#pragma once

#include <string>
#include <vector>

namespace gemmsmith::cli {

/// The two fields of `ContextOptions`.
struct Target {
  std::string name{};
  int sms = 0;

  bool operator==(const Target&) const = default;
};

/// One for each chip, and for each target that has none. A chip is a name, or a number of
/// multiprocessors. With neither, the default target.
std::vector<Target> resolve_targets(const std::vector<std::string>& targets,
                                    const std::vector<std::string>& chips);

}  // namespace gemmsmith::cli
