#include "compile/hiprtc.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "util/fail.h"
#include "util/rocm.h"

namespace gemmsmith {
namespace {

constexpr const char* kRemedy =
    "Install ROCm 6.3 or later, or set GEMMSMITH_HIPRTC to the path of libhiprtc.so.";
constexpr const char* kWithoutHeader = "--hiprtc-no-builtin-header";

}  // namespace

#define BIND(library, function) (library).bind(api_.function, #function)

Hiprtc::Hiprtc()
    : library_(rocm_candidates("GEMMSMITH_HIPRTC", "lib", {"libhiprtc.so.7", "libhiprtc.so.6"}),
               kRemedy) {
  BIND(library_, hiprtcGetErrorString);
  BIND(library_, hiprtcCreateProgram);
  BIND(library_, hiprtcDestroyProgram);
  BIND(library_, hiprtcCompileProgram);
  BIND(library_, hiprtcGetProgramLogSize);
  BIND(library_, hiprtcGetProgramLog);
  BIND(library_, hiprtcGetCodeSize);
  BIND(library_, hiprtcGetCode);
  list_chips();
}

// Only the back end that lies beside hiprtc can tell. If there are two, the older knows fewer.
void Hiprtc::list_chips() {
  std::vector<std::string> candidates;
  for (const char* file : {"libamd_comgr.so.2", "libamd_comgr.so.3", "libamd_comgr.so"}) {
    candidates.push_back(library_.path().replace_filename(file));
  }
  candidates.push_back(path());  // It may have been linked with one.
  const SharedLibrary comgr(candidates, kRemedy);
  BIND(comgr, amd_comgr_get_version);
  BIND(comgr, amd_comgr_get_isa_count);
  BIND(comgr, amd_comgr_get_isa_name);

  std::size_t major = 0, minor = 0, count = 0;
  api_.amd_comgr_get_version(&major, &minor);
  name_ = fmt::format("hiprtc with comgr {}.{}", major, minor);
  api_.amd_comgr_get_isa_count(&count);
  for (std::size_t i = 0; i < count; ++i) {
    const char* isa = nullptr;
    if (api_.amd_comgr_get_isa_name(i, &isa) == 0) chips_.emplace_back(isa);
  }
}

const Hiprtc& Hiprtc::instance() {
  static const Hiprtc loaded;
  return loaded;
}

bool Hiprtc::can_build_for(const std::string& chip) const {
  if (std::ranges::count(chips_, "amdgcn-amd-amdhsa--" + chip) == 0) return false;
  // Before ROCm 6.3 it lacks an option that we need, and no version that it reports tells that.
  try {
    (void)compile({.name = "nothing", .text = "", .architecture = chip, .options = {}});
  } catch (const Error& error) {
    return std::string_view(error.what()).find(kWithoutHeader) == std::string_view::npos;
  }
  return true;
}

void Hiprtc::check(int result) const {
  if (result != 0) {
    fail(Status::runtime_failed, "{} reported {}.", path(), api_.hiprtcGetErrorString(result));
  }
}

Binary Hiprtc::compile(const Source& source) const {
  HiprtcApi::Program program = nullptr;
  check(api_.hiprtcCreateProgram(&program, source.text.c_str(), (source.name + ".hip").c_str(), 0,
                                 nullptr, nullptr));
  const std::unique_ptr<HiprtcApi::Program, decltype(api_.hiprtcDestroyProgram)> owner(
      &program, api_.hiprtcDestroyProgram);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()));
    return bytes;
  };

  const std::string architecture = "--offload-arch=" + source.architecture;
  std::vector<const char*> options{architecture.c_str(), kWithoutHeader};
  for (const std::string& option : source.options) options.push_back(option.c_str());
  const int result =
      api_.hiprtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::string log = fetch(api_.hiprtcGetProgramLogSize, api_.hiprtcGetProgramLog);
  std::erase(log, '\0');
  if (result != 0) {
    fail(Status::compile_failed, "{} could not compile {} for {} ({}):\n{}", name_, source.name,
         source.architecture, api_.hiprtcGetErrorString(result),
         log.empty() ? "It gave no reason. Check that TMPDIR names a writable directory." : log);
  }
  return {.bytes = fetch(api_.hiprtcGetCodeSize, api_.hiprtcGetCode),
          .compiler = name_,
          .log = std::move(log)};
}

}  // namespace gemmsmith
