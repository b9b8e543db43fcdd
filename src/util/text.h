// Text from users, their files and their file names, made safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace gemmsmith {

/// On one line, and in ASCII. Each byte stays one character, so that a column can be pointed at.
inline std::string printable(std::string_view text) {
  std::string shown(text);
  for (char& c : shown) {
    if (c < ' ' || c > '~') c = c == '\t' || c == '\n' || c == '\r' ? ' ' : '?';
  }
  return shown;
}

/// With "?" for each control character that is not in `kept`, for each character that reorders
/// text, and for each byte that is not UTF-8. By default a message keeps its layout.
std::string without_controls(std::string_view text, std::string_view kept = "\n\t");

/// <cctype> would answer for the host program's locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace gemmsmith
