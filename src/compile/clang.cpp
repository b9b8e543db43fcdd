#include "compile/clang.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include "util/fail.h"
#include "util/process.h"
#include "util/rocm.h"

namespace gemmsmith {

std::optional<Clang> Clang::find(std::string_view chip) {
  // Older ones lack builtins that the kernels use.
  constexpr int kOldest = 17;
  for (const std::string& path : rocm_candidates("GEMMSMITH_CLANG", "llvm/bin",
                                                 {"clang-22", "clang-21", "clang-20", "clang"})) {
    const std::string version = run_program({path, "-dumpversion"}).output;
    if (std::strtol(version.c_str(), nullptr, 10) < kOldest) continue;
    const Outcome chips =
        run_program({path, "--target=amdgcn-amd-amdhsa", "--print-supported-cpus"});
    if ((chips.output + chips.errors).find(fmt::format("\t{}\n", chip)) == std::string::npos) {
      continue;
    }
    Clang found;
    found.name_ = "clang " + version.substr(0, version.find('\n'));
    found.path_ = path;
    return found;
  }
  return std::nullopt;
}

Binary Clang::compile(const Source& source) const {
  // Code objects of version 5 load in every ROCm from 6.0.
  std::vector<std::string> command{path_,
                                   "-xhip",
                                   "--offload-arch=" + source.architecture,
                                   "--offload-device-only",
                                   "--no-gpu-bundle-output",
                                   "-nogpuinc",
                                   "-mcode-object-version=5",
                                   "-fno-crash-diagnostics"};
  command.insert(command.end(), source.options.begin(), source.options.end());
  command.insert(command.end(), {"-o", "-", "-"});
  Outcome outcome = run_program(command, source.text);
  if (!outcome.failure.empty() || !outcome.output.starts_with("\177ELF")) {
    fail(Status::compile_failed, "{} could not compile {} for {} ({}):\n{}", name_, source.name,
         source.architecture, outcome.failure.empty() ? "no code object" : outcome.failure,
         outcome.errors);
  }
  return {.bytes = std::move(outcome.output), .compiler = name_, .log = std::move(outcome.errors)};
}

}  // namespace gemmsmith
