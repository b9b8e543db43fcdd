// Stands in for hiprtc. Its code objects are shared libraries for the host, under AddressSanitizer.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "emulator/grid.h"
#include "util/environment.h"
#include "util/process.h"

namespace gemmsmith::emulator {
namespace {

constexpr int kCompilationFailed = 6;

struct Program {
  std::string text, entry, code{}, log{};
};

struct Fault {
  std::string_view name, right, wrong;
};

// $GEMMSMITH_TEST_FAULT plants one, to show that the emulation would catch it.
constexpr auto kFaults = std::to_array<Fault>({
    {"barrier", "wait_for_copies<kStages - 2>();\n    __syncthreads();", "wait_for_copies<0>();"},
    {"layout", "return warp_lane() / 16 * 4 + i;", "return warp_lane() / 16 + i * 4;"},
    {"overrun", "rows_[row_pass] != nullptr && k < source_.k_end()", "rows_[row_pass] != nullptr"},
});

// False if the fault that is asked for has no place in the text.
bool plant_fault(std::string& text) {
  const auto* fault = std::ranges::find(kFaults, environment("GEMMSMITH_TEST_FAULT"), &Fault::name);
  if (fault == kFaults.end()) return true;
  const std::size_t at = text.find(fault->right);
  if (at == std::string::npos) return false;
  text.replace(at, fault->right.size(), fault->wrong);
  return true;
}

std::string own_path() {
  Dl_info info{};
  dladdr(&kFaults, &info);
  return info.dli_fname;
}

// The sanitizer's runtime is the one that the test has preloaded. It knows nothing of fibers, so
// stacks are left to the check of array bounds.
Outcome compile(const Program& program) {
  const std::string text = program.text + fmt::format(R"(
extern "C" __global__ void emulated_entry(const void* argument) {{ EMULATOR::call({0}, argument); }}
extern "C" __global__ const unsigned long emulated_argument_bytes = EMULATOR::argument_bytes({0});
)",
                                                      program.entry);
  return run_program({"env",
                      "-u",
                      "LD_PRELOAD",
                      EMULATOR_CLANG,
                      "-xc++",
                      "-std=c++20",
                      "-O0",
                      "-w",
                      "-gline-tables-only",
                      "-ffp-contract=off",
                      "-fno-exceptions",
                      "-fvisibility=hidden",
                      "-fsanitize=address,alignment,array-bounds,shift-exponent",
                      "-fsanitize-trap=alignment,array-bounds,shift-exponent",
                      "-mllvm",
                      "-asan-stack=0",
                      "-mllvm",
                      "-asan-globals=0",
                      "-fno-sanitize-link-runtime",
                      "-include",
                      EMULATOR_BUILTINS,
                      "-fPIC",
                      "-shared",
                      "-fuse-ld=lld",
                      "-nostdlib++",
                      "-",
                      "-xnone",
                      own_path(),
                      "-lm",
                      "-o",
                      "-"},
                     text);
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): the names are AMD's.
extern "C" {

const char* hiprtcGetErrorString(int /*result*/) { return "HIPRTC_ERROR_COMPILATION"; }

int hiprtcCreateProgram(void** program, const char* text, const char* name, int /*header_count*/,
                        const char** /*headers*/, const char** /*header_names*/) {
  const std::string file = name;
  *program = new Program{text, file.substr(0, file.rfind('.'))};
  return 0;
}

int hiprtcDestroyProgram(void** program) {
  delete static_cast<Program*>(*program);
  return 0;
}

int hiprtcCompileProgram(void* handle, int count, const char** options) {
  if (std::count(options, options + count, "--offload-arch=" + chip()) != 1)
    return kCompilationFailed;
  Program& program = *static_cast<Program*>(handle);
  if (!plant_fault(program.text)) {
    program.log = "the kernel lacks the text that this fault replaces: update kFaults";
    return kCompilationFailed;
  }
  const Outcome outcome = compile(program);
  program.log = outcome.errors;
  // A code object tells its own size, since the runtime is given only its address.
  program.code = fmt::format("{:016}{}", outcome.output.size(), outcome.output);
  return outcome.failure.empty() ? 0 : kCompilationFailed;
}

int hiprtcGetProgramLogSize(void* program, std::size_t* size) {
  *size = static_cast<Program*>(program)->log.size();
  return 0;
}

int hiprtcGetProgramLog(void* program, char* log) {
  std::ranges::copy(static_cast<Program*>(program)->log, log);
  return 0;
}

int hiprtcGetCodeSize(void* program, std::size_t* size) {
  *size = static_cast<Program*>(program)->code.size();
  return 0;
}

int hiprtcGetCode(void* program, char* code) {
  std::ranges::copy(static_cast<Program*>(program)->code, code);
  return 0;
}

void amd_comgr_get_version(std::size_t* major, std::size_t* minor) { *major = *minor = 0; }

int amd_comgr_get_isa_count(std::size_t* count) {
  *count = 1;
  return 0;
}

int amd_comgr_get_isa_name(std::size_t /*index*/, const char** name) {
  static const std::string isa = "amdgcn-amd-amdhsa--" + chip();
  *name = isa.c_str();
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // namespace gemmsmith::emulator
