// A library opened at run time, so that gemmsmith loads where it is missing.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gemmsmith {

/// Never closed: drivers and compilers leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Opens the first of `names` that loads. Otherwise throws `Status::unavailable`, with what the
  /// loader said and then `remedy`.
  SharedLibrary(const std::vector<std::string>& names, const std::string& remedy);

  static bool is_loaded(const std::string& name);

  /// Throws `Status::unavailable` if the library lacks `name`.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find(name));
    if (function == nullptr) refuse_missing(name);
  }

  /// Null if the library lacks `name`.
  [[nodiscard]] void* find(const char* name) const;
  [[noreturn]] void refuse_missing(const char* name) const;

  /// The one of `names` that loaded.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Where the loader found it.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  void* handle_ = nullptr;
  std::string name_;
};

}  // namespace gemmsmith
