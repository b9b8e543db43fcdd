// What goes into a compiler, and what comes out.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace gemmsmith {

/// All that decides a binary, the compiler's version aside. The cache's key is a hash of it.
struct Source {
  /// The entry point.
  std::string name;
  /// Includes nothing: headers are pasted in.
  std::string text;
  /// Such as "sm_90a", or a CPU's name and features.
  std::string architecture;
  std::vector<std::string> options;
};

/// The architecture without a CPU's features, which are its third word and fill a screen.
inline std::string short_architecture(const Source& source) {
  const std::string& all = source.architecture;
  return all.substr(0, all.find(' ', all.find(' ') + 1));
}

struct Binary {
  /// A CUBIN or an object file.
  std::string bytes;
  /// Such as "NVRTC 13.0".
  std::string compiler;
  std::string log;
};

/// Both functions are called from many threads at once.
struct Compiler {
  /// Throws `Status::compile_failed` with the log, or `Status::unavailable`.
  using Compile = std::function<Binary(const Source&)>;
  /// Why a cached binary cannot run here and must be compiled anew, as a phrase. Else empty.
  using Vet = std::function<std::string(const Binary&)>;

  template <std::convertible_to<Compile> Function>
  Compiler(Function function, Vet vet = nullptr)
      : compile(std::move(function)), flaw_of(std::move(vet)) {}

  Compile compile;
  Vet flaw_of;
};

}  // namespace gemmsmith
