// Running the program as a user does, in a folder of its own.
#pragma once

#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "cli/safetensors.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith::cli {

using Values = std::vector<double>;

struct Outcome {
  int status = 0;
  std::string out{}, err{};
};

/// A tensor that owns `values`, rounded to `type`. If there are none, it is all ones.
Tensor tensor(Type type, const Shape& shape, Values values = {});

class Program {
 public:
  /// The arguments are separated by spaces. Files are relative to the folder.
  [[nodiscard]] Outcome run(std::string_view arguments) const;
  /// Adds --json, and requires success.
  [[nodiscard]] nlohmann::json json(const std::string& arguments) const;
  /// Checks for status 2, no output, and a message that holds each of `parts`.
  void refuses(const std::string& arguments, std::initializer_list<std::string_view> parts) const;

  void save(const std::string& file, const Tensors& tensors) const;
  /// Runs and checks on the CPU, and returns D, which must have `shape`.
  [[nodiscard]] Values result(const std::string& arguments, const Shape& shape) const;

  /// Skips the test in a build that has no CPU target.
  void require_cpu() const;
  [[nodiscard]] std::filesystem::path path(const std::string& file) const;

 private:
  test::ScratchDirectory folder_;
};

inline bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace gemmsmith::cli
