#include "compile/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <memory>
#include <utility>

#include "util/environment.h"
#include "util/fail.h"
#include "util/fork.h"
#include "util/shared_library.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// From nvrtc.h, which the build does not need.
struct Program;
using Result = int;
constexpr Result kSuccess = 0;

/// The first that has `tensormap.replace` and all else that the kernels use.
constexpr CudaVersion kOldest{12, 4};
constexpr std::string_view kName = "NVRTC ";

// Within a major version, a driver loads the code of any compiler.
bool loads(std::optional<CudaVersion> driver, int major) {
  return !driver || major <= driver->first;
}

class Nvrtc {
 public:
  explicit Nvrtc(SharedLibrary library) : library_(std::move(library)) {
    library_.bind(get_version_, "nvrtcVersion");
    library_.bind(get_error_string_, "nvrtcGetErrorString");
    check(get_version_(&version_.first, &version_.second));
    if (is_too_old()) return;
    library_.bind(count_architectures_, "nvrtcGetNumSupportedArchs");
    library_.bind(get_architectures_, "nvrtcGetSupportedArchs");
    library_.bind(create_program_, "nvrtcCreateProgram");
    library_.bind(destroy_program_, "nvrtcDestroyProgram");
    library_.bind(compile_program_, "nvrtcCompileProgram");
    library_.bind(log_.get_size, "nvrtcGetProgramLogSize");
    library_.bind(log_.get, "nvrtcGetProgramLog");
    library_.bind(cubin_.get_size, "nvrtcGetCUBINSize");
    library_.bind(cubin_.get, "nvrtcGetCUBIN");
    load_builtins();
  }

  [[nodiscard]] bool is_too_old() const { return version_ < kOldest; }

  [[nodiscard]] std::string name() const {
    return fmt::format("{}{}.{}", kName, version_.first, version_.second);
  }

  [[nodiscard]] fs::path path() const { return library_.path(); }

  [[nodiscard]] Binary compile(const Source& source) const {
    Program* program = nullptr;
    check(create_program_(&program, source.text.c_str(), (source.name + ".cu").c_str(), 0, nullptr,
                          nullptr));
    const std::unique_ptr<Program*, decltype(destroy_program_)> owner(&program, destroy_program_);

    const std::string architecture = "--gpu-architecture=" + source.architecture;
    std::vector<const char*> options{architecture.c_str(), "--ptxas-options=--verbose"};
    // From 12.9, NVRTC starts the driver to use its cache, where a hit has no report from ptxas.
    if (version_ >= std::pair(12, 9)) options.push_back("--no-cache");
    for (const std::string& option : source.options) options.push_back(option.c_str());

    const Result result =
        compile_program_(program, static_cast<int>(options.size()), options.data());
    std::string log = fetch(log_, program);
    std::erase(log, '\0');
    std::string cubin = result == kSuccess ? fetch(cubin_, program) : "";
    if (cubin.empty()) {
      fail(Status::compile_failed, "{} could not compile {} for {} ({}):\n{}{}", name(),
           source.name, source.architecture,
           result == kSuccess ? "no CUBIN" : get_error_string_(result), log,
           advice_on(source.architecture));
    }
    return {.bytes = std::move(cubin), .compiler = name(), .log = std::move(log)};
  }

 private:
  struct Output {
    Result (*get_size)(Program*, std::size_t*) = nullptr;
    Result (*get)(Program*, char*) = nullptr;
  };

  void check(Result result) const {
    if (result != kSuccess) {
      fail(Status::runtime_failed, "{} reported {}.", library_.name(), get_error_string_(result));
    }
  }

  [[nodiscard]] std::string advice_on(const std::string& architecture) const {
    int count = 0;
    check(count_architectures_(&count));
    std::vector<int> known(count);
    check(get_architectures_(known.data()));
    const auto is_it = [&](int x) { return architecture.starts_with(fmt::format("sm_{}", x)); };
    if (std::ranges::any_of(known, is_it)) return "";
    return "It does not know that chip. Set GEMMSMITH_NVRTC to an NVRTC that does.";
  }

  std::string fetch(const Output& output, Program* program) const {
    std::size_t size = 0;
    check(output.get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(output.get(program, bytes.data()));
    return bytes;
  }

  // NVRTC opens this library by its bare name, which outside the loader's path finds only a copy
  // that is loaded already. If it is missing here too, the compiler's log will say so.
  void load_builtins() const {
    const auto file = fmt::format("libnvrtc-builtins.so.{}.{}", version_.first, version_.second);
    dlopen(path().replace_filename(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  SharedLibrary library_;
  CudaVersion version_;
  Result (*get_version_)(int*, int*) = nullptr;
  const char* (*get_error_string_)(Result) = nullptr;
  Result (*count_architectures_)(int*) = nullptr;
  Result (*get_architectures_)(int*) = nullptr;
  Result (*create_program_)(Program**, const char*, const char*, int, const char* const*,
                            const char* const*) = nullptr;
  Result (*destroy_program_)(Program**) = nullptr;
  Result (*compile_program_)(Program*, int, const char* const*) = nullptr;
  Output log_, cubin_;
};

// An old one on the loader's path, such as an old PyTorch brings, must not hide a newer one.
Nvrtc find_nvrtc() {
  const auto driver = cuda_driver_version();
  const std::string remedy = fmt::format(
      "Compiling for {}: run tools/setup, install the Python package's {} extra, or set "
      "GEMMSMITH_NVRTC to the path of libnvrtc.so.",
      loads(driver, 13) ? "a GPU needs NVRTC 12.4 or later"
                        : "this CUDA 12 driver needs NVRTC 12.4 to 12.9",
      loads(driver, 13) ? "cu13" : "cu12");
  std::string passed_over;
  std::vector<std::string> candidates = nvrtc_candidates(driver);
  while (!candidates.empty()) {
    const SharedLibrary library(candidates, passed_over + remedy);
    const Nvrtc found(library);
    if (!found.is_too_old()) return found;
    passed_over = fmt::format("{} is {}, which is too old. ", found.path().native(), found.name());
    std::erase(candidates, library.name());
  }
  fail(Status::unavailable, "{}{}", passed_over, remedy);
}

const Nvrtc& nvrtc() {
  const NoFork loading;
  static const Nvrtc instance = find_nvrtc();
  return instance;
}

/// Where tools/setup unpacks NVIDIA's package.
fs::path setup_directory() {
  fs::path data = path_variable("XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path(environment("HOME")) / ".local/share";
  return data / "gemmsmith/nvrtc";
}

}  // namespace

std::vector<std::string> nvrtc_candidates(std::optional<CudaVersion> driver) {
  if (std::string named = path_variable("GEMMSMITH_NVRTC"); !named.empty()) return {named};

  std::vector<std::string> candidates;
  const auto look_in = [&](const fs::path& directory) {
    if (loads(driver, 13)) candidates.push_back(directory / "libnvrtc.so.13");
    candidates.push_back(directory / "libnvrtc.so.12");
  };
  look_in("");  // The loader's own search.
  const fs::path cuda_home = path_variable("CUDA_HOME");
  for (const fs::path& directory : {cuda_home / "lib64", cuda_home / "lib",
                                    fs::path("/usr/local/cuda/lib64"), setup_directory()}) {
    // An unset variable must not make us load code from the working directory.
    if (directory.is_absolute()) look_in(directory);
  }
  return candidates;
}

Binary compile_with_nvrtc(const Source& source) { return nvrtc().compile(source); }

Compiler nvrtc_compiler() {
  return {compile_with_nvrtc, [driver = cuda_driver_version()](const Binary& binary) {
            const std::string& by = binary.compiler;
            int major = 0;
            if (by.starts_with(kName))
              std::from_chars(by.data() + kName.size(), by.data() + by.size(), major);
            if (loads(driver, major)) return std::string();
            return fmt::format("from {}, whose code a CUDA {} driver cannot load", by,
                               driver->first);
          }};
}

Component nvrtc_component() {
  try {
    return {"nvrtc", true, fmt::format("{} at {}", nvrtc().name(), nvrtc().path().native())};
  } catch (const Error& error) {
    return {"nvrtc", false, error.what()};
  }
}

}  // namespace gemmsmith
