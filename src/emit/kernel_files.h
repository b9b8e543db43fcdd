// The hand-written device code, which is embedded in the library.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace gemmsmith {

/// Builds one self-contained source out of emitted text and files of `kernels/`.
class SourceText {
 public:
  void append(std::string_view text) { text_ += text; }
  /// Pastes a file once, after the files that it includes.
  void include(std::string_view path);
  [[nodiscard]] std::string take() { return std::move(text_); }

 private:
  std::string text_;
  std::set<std::string_view> included_;
};

}  // namespace gemmsmith
