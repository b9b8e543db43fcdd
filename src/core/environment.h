#pragma once

#include <cstdlib>
#include <string>

namespace gemmsmith {

/// Empty if unset. A set-user-ID program sees none, since ours say where code is loaded from.
inline std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace gemmsmith
