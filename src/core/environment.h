#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace gemmsmith {

/// Empty if unset. A set-user-ID program sees none, since ours say where code is loaded from.
inline std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

/// Absolute, since the host program may change its working directory later. Empty if both are.
inline std::filesystem::path path_or_variable(const std::filesystem::path& path, const char* name) {
  std::error_code ignored;
  return std::filesystem::absolute(path.empty() ? environment(name) : path.native(), ignored);
}

}  // namespace gemmsmith
