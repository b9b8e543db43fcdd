#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "util/fail.h"

namespace gemmsmith {

/// Empty if unset. A set-user-ID program sees none, since ours say where code is loaded from.
inline std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

/// A first part of `~` is the home directory. A Dockerfile, a unit file or quotes leave it to us.
inline std::filesystem::path expand_home(const std::filesystem::path& path) {
  if (path.empty() || *path.begin() != "~") return path;
  const std::string home = environment("HOME");
  if (!home.starts_with('/')) {
    reject("the path {} starts with ~, but HOME names no directory. Give the whole path.",
           path.native());
  }
  return home + path.native().substr(1);
}

/// Empty if unset.
inline std::filesystem::path path_variable(const char* name) {
  return expand_home(environment(name));
}

/// Absolute, since the host program may change its working directory later. Empty if both are.
inline std::filesystem::path path_or_variable(const std::filesystem::path& path, const char* name) {
  std::error_code ignored;
  return std::filesystem::absolute(path.empty() ? path_variable(name) : expand_home(path), ignored);
}

}  // namespace gemmsmith
