// clang as a compiler of HIP. It runs as a child process, so its crashes stay its own.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compile/source.h"

namespace gemmsmith {

class Clang {
 public:
  /// The first one that knows `chip`.
  static std::optional<Clang> find(std::string_view chip);

  [[nodiscard]] Binary compile(const Source& source) const;

  /// Such as "clang 22.1.8".
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string name_, path_;
};

}  // namespace gemmsmith
