#include "compile/amd.h"

#include <map>

#include "compile/clang.h"
#include "compile/hiprtc.h"
#include "util/fail.h"
#include "util/fork.h"

namespace gemmsmith {
namespace {

struct Choice {
  std::string description;
  Compiler::Compile compile;
};

Choice choice_of(const auto& compiler) {
  return {fmt::format("{} at {}", compiler.name(), compiler.path()),
          [compiler](const Source& source) { return compiler.compile(source); }};
}

Choice choose(const std::string& chip) {
  std::string why_not_hiprtc;
  try {
    const Hiprtc& hiprtc = Hiprtc::instance();
    if (hiprtc.can_build_for(chip)) return choice_of(hiprtc);
    why_not_hiprtc = fmt::format("{} is too old for it. Install ROCm 6.3 or later.", hiprtc.name());
  } catch (const Error& error) {
    why_not_hiprtc = error.what();
  }
  if (const auto clang = Clang::find(chip)) return choice_of(*clang);
  fail(Status::unavailable,
       "No compiler knows {}. {} Or install clang and lld 20 or later, and if need be set "
       "GEMMSMITH_CLANG to clang's path.",
       chip, why_not_hiprtc);
}

const Choice& chosen(const std::string& chip) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  static std::map<std::string, Choice> choices;
  if (!choices.contains(chip)) choices.emplace(chip, choose(chip));
  return choices.at(chip);
}

}  // namespace

Binary compile_for_amd(const Source& source) { return chosen(source.architecture).compile(source); }

Component amd_compiler_component(const std::string& chip) {
  try {
    return {chip, true, chosen(chip).description};
  } catch (const Error& error) {
    return {chip, false, error.what()};
  }
}

}  // namespace gemmsmith
