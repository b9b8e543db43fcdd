#include "cli/input.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "core/fail.h"

namespace gemmsmith::cli {
namespace {

constexpr std::size_t kNamesShown = 5;
constexpr std::size_t kCharactersCompared = 128;

struct Address {
  std::filesystem::path path;
  std::optional<std::string> name;
};

// The path is the longest prefix that exists.
Address split(std::string_view flag, std::string_view argument) {
  std::error_code error;
  if (std::filesystem::exists(argument, error)) return {argument, {}};
  for (auto at = argument.rfind(':'); at != std::string_view::npos && at > 0;
       at = argument.rfind(':', at - 1)) {
    const std::string_view path = argument.substr(0, at);
    if (std::filesystem::exists(path, error)) return {path, std::string(argument.substr(at + 1))};
  }
  reject("{} is \"{}\", but there is no such file. Give FILE or FILE:TENSOR.", flag, argument);
}

// The fewest edits that turn `wanted` into some part of `name`.
std::size_t distance(std::string_view wanted, std::string_view name) {
  std::vector<std::size_t> row(name.size() + 1, 0);
  for (const char letter : wanted) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == name[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return std::ranges::min(row);
}

std::string nearest_names(const Tensors& tensors, std::string_view wanted) {
  std::vector<std::pair<std::size_t, std::string_view>> ranked;
  for (const auto& [name, tensor] : tensors) {
    const auto shown = std::string_view(name).substr(0, kCharactersCompared);
    ranked.emplace_back(distance(wanted.substr(0, kCharactersCompared), shown), shown);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kNamesShown));
  std::string list;
  for (const auto& [edits, name] : ranked) list += fmt::format("\n  {}", name);
  return list;
}

}  // namespace

std::string Input::label() const {
  return fmt::format("{} ({:.20} {})", flag, tensor.dtype, to_string(tensor.shape));
}

Input open_input(std::string flag, std::string_view argument) {
  const auto [path, name] = split(flag, argument);
  const Tensors tensors = read_safetensors(path);
  if (tensors.empty()) reject("{}: {} holds no tensors.", flag, path.string());
  if (!name && tensors.size() > 1) {
    reject("{}: {} holds {} tensors. Name one as FILE:TENSOR, such as:{}", flag, path.string(),
           tensors.size(), nearest_names(tensors, ""));
  }
  const auto found = name ? tensors.find(*name) : tensors.begin();
  if (found == tensors.end()) {
    reject("{}: {} has no tensor \"{}\". The nearest names are:{}", flag, path.string(),
           name.value_or(""), nearest_names(tensors, name.value_or("")));
  }
  return {std::move(flag), path, found->second};
}

std::optional<Type> settle_type(const Input* input, std::optional<Type> asked,
                                std::string_view flag) {
  if (input == nullptr) return asked;
  const std::optional<Type> stored = type_of(input->tensor.dtype);
  if (!stored) {
    reject("{} has a type that gemmsmith does not multiply. Save it as F32, BF16, F16, FP8 or I8.",
           input->label());
  }
  if (asked && dtype_of(*asked) != input->tensor.dtype) {
    reject("{} is {}, but {} holds {}. Leave {} out, or convert the file.", flag, name(*asked),
           input->label(), name(*stored), flag);
  }
  return asked.value_or(*stored);
}

void require_spared(const Input& input, const std::filesystem::path& out) {
  std::error_code error;
  if (std::filesystem::equivalent(out, input.path, error)) {
    reject("--out would replace {}, which {} reads. Name another file.", out.string(), input.flag);
  }
}

}  // namespace gemmsmith::cli
