// The targets and chips that the flags name.
#pragma once

#include <string>
#include <vector>

namespace gemmsmith::cli {

struct Target {
  std::string name{};
  int sms = 0;
  /// If a chip was named.
  std::string card{};
};

/// One for each size of chip, and for each target that has none. A chip is a name, or a number of
/// multiprocessors. With neither, the default target.
std::vector<Target> resolve_targets(const std::vector<std::string>& targets,
                                    const std::vector<std::string>& chips);

}  // namespace gemmsmith::cli
