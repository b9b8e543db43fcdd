#include "cli/input.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "cli/checkpoint.h"
#include "util/environment.h"
#include "util/fail.h"
#include "util/members.h"
#include "util/text.h"

namespace gemmsmith::cli {
namespace {

constexpr std::size_t kNamesShown = 5;
constexpr std::size_t kCharactersCompared = 128;

}  // namespace

// The path is the longest prefix that exists.
Address address_of(std::string_view flag, std::string_view argument) {
  std::error_code error;
  if (const auto path = expand_home(argument); exists(path, error)) return {path, {}};
  for (auto at = argument.rfind(':'); at != std::string_view::npos && at > 0;
       at = argument.rfind(':', at - 1)) {
    const std::filesystem::path path = expand_home(argument.substr(0, at));
    if (exists(path, error)) return {path, std::string(argument.substr(at + 1))};
  }
  reject("{} is \"{}\", but there is no such file. Give FILE or FILE:TENSOR.", flag, argument);
}

std::string nearest_names(const std::vector<std::string>& names, std::string_view wanted) {
  std::vector<std::pair<std::size_t, std::string_view>> ranked;
  for (const std::string_view name : names) {
    const auto shown = name.substr(0, kCharactersCompared);
    ranked.emplace_back(
        edit_distance(wanted.substr(0, kCharactersCompared), shown, /*to_any_part=*/true), shown);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kNamesShown));
  std::string list;
  for (const auto& [edits, name] : ranked) list += "\n  " + without_controls(name, "");
  return list;
}

std::string Input::label() const {
  return fmt::format("{} ({:.20} {})", flag, tensor.dtype, to_string(tensor.shape));
}

Input open_input(std::string flag, std::string_view argument) {
  const auto [path, name] = address_of(flag, argument);
  const Checkpoint checkpoint(path);
  const std::string& file = checkpoint.path().native();
  const std::vector<std::string> names = checkpoint.names();
  if (names.empty()) reject("{}: {} holds no tensors.", flag, file);
  if (!name && names.size() > 1) {
    reject("{}: {} holds {} tensors. Name one as FILE:TENSOR, such as:{}", flag, file, names.size(),
           nearest_names(names, ""));
  }
  if (name && !std::ranges::binary_search(names, *name)) {
    reject("{}: {} has no tensor \"{}\". The nearest names are:{}", flag, file, *name,
           nearest_names(names, *name));
  }
  return {std::move(flag), checkpoint.tensor(name.value_or(names.front()))};
}

std::vector<std::filesystem::path> files_of_input(std::string_view flag,
                                                  std::string_view argument) {
  return Checkpoint(address_of(flag, argument).path).files();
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

}  // namespace gemmsmith::cli
