#pragma once

#include <string>
#include <string_view>

namespace gemmsmith {

/// A user's text, safe to show on one line of a terminal. Each byte stays one character.
inline std::string printable(std::string_view text) {
  std::string shown(text);
  for (char& c : shown) {
    if (c < ' ' || c > '~') c = c == '\t' || c == '\n' || c == '\r' ? ' ' : '?';
  }
  return shown;
}

}  // namespace gemmsmith
