// Finding the parts of ROCm.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "util/environment.h"
#include "util/shared_library.h"

namespace gemmsmith {

/// What to try, in order: the value of `variable` alone if it is set. Otherwise each of `files` by
/// its bare name, and then in `folder` of $ROCM_PATH and of /opt/rocm.
inline std::vector<std::string> rocm_candidates(const char* variable, std::string_view folder,
                                                const std::vector<std::string>& files) {
  if (std::string named = path_variable(variable); !named.empty()) return {named};
  std::vector<std::string> candidates = files;
  for (const auto& root : {path_variable("ROCM_PATH"), std::filesystem::path("/opt/rocm")}) {
    // An unset variable must not make us run code from the working directory.
    if (!root.is_absolute()) continue;
    for (const std::string& file : files) candidates.push_back(root / folder / file);
  }
  return candidates;
}

/// The host program's own, if it has loaded one: a second runtime would not know its streams.
inline SharedLibrary open_hip_runtime() {
  std::vector<std::string> files{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"};
  std::ranges::stable_partition(files, SharedLibrary::is_loaded);
  return {rocm_candidates("GEMMSMITH_HIP", "lib", files),
          "An AMD GPU needs ROCm 6 or later. Install it, or set GEMMSMITH_HIP to the path of "
          "libamdhip64.so."};
}

}  // namespace gemmsmith
