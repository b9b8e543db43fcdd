#include "compile/nvrtc.h"

#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <utility>

#include "core/environment.h"
#include "core/fail.h"
#include "core/shared_library.h"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;

// From nvrtc.h, which the build does not need.
struct Program;
using Result = int;
constexpr Result kSuccess = 0;

class Nvrtc {
 public:
  Nvrtc()
      : library_(nvrtc_candidates(),
                 "Compiling for a GPU needs NVRTC 12 or 13: run tools/setup, or set "
                 "GEMMSMITH_NVRTC to the path of libnvrtc.so.") {
    library_.bind(get_version_, "nvrtcVersion");
    library_.bind(get_error_string_, "nvrtcGetErrorString");
    check(get_version_(&version_.first, &version_.second));
    if (version_.first < 12) {
      fail(Status::unavailable, "{} is {}. Set GEMMSMITH_NVRTC to version 12 or later.",
           library_.name(), name());
    }
    library_.bind(create_program_, "nvrtcCreateProgram");
    library_.bind(destroy_program_, "nvrtcDestroyProgram");
    library_.bind(compile_program_, "nvrtcCompileProgram");
    library_.bind(log_.get_size, "nvrtcGetProgramLogSize");
    library_.bind(log_.get, "nvrtcGetProgramLog");
    library_.bind(cubin_.get_size, "nvrtcGetCUBINSize");
    library_.bind(cubin_.get, "nvrtcGetCUBIN");
    load_builtins();
  }

  [[nodiscard]] std::string name() const {
    return fmt::format("NVRTC {}.{}", version_.first, version_.second);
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
      fail(Status::compile_failed, "{} could not compile {} for {} ({}):\n{}", name(), source.name,
           source.architecture, result == kSuccess ? "no CUBIN" : get_error_string_(result), log);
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
  std::pair<int, int> version_;
  Result (*get_version_)(int*, int*) = nullptr;
  const char* (*get_error_string_)(Result) = nullptr;
  Result (*create_program_)(Program**, const char*, const char*, int, const char* const*,
                            const char* const*) = nullptr;
  Result (*destroy_program_)(Program**) = nullptr;
  Result (*compile_program_)(Program*, int, const char* const*) = nullptr;
  Output log_, cubin_;
};

const Nvrtc& nvrtc() {
  static const Nvrtc instance;
  return instance;
}

/// Where tools/setup unpacks NVIDIA's package.
fs::path setup_directory() {
  fs::path data = environment("XDG_DATA_HOME");
  if (!data.is_absolute()) data = fs::path(environment("HOME")) / ".local/share";
  return data / "gemmsmith/nvrtc";
}

}  // namespace

std::vector<std::string> nvrtc_candidates() {
  if (std::string named = environment("GEMMSMITH_NVRTC"); !named.empty()) return {named};

  std::vector<std::string> candidates;
  const auto look_in = [&](const fs::path& directory) {
    for (const char* file : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      candidates.push_back(directory / file);
    }
  };
  look_in("");  // The loader's own search.
  const fs::path cuda_home = environment("CUDA_HOME");
  for (const fs::path& directory : {cuda_home / "lib64", cuda_home / "lib",
                                    fs::path("/usr/local/cuda/lib64"), setup_directory()}) {
    // An unset variable must not make us load code from the working directory.
    if (directory.is_absolute()) look_in(directory);
  }
  return candidates;
}

Binary compile_with_nvrtc(const Source& source) { return nvrtc().compile(source); }

Component nvrtc_component() {
  try {
    return {"nvrtc", true, fmt::format("{} at {}", nvrtc().name(), nvrtc().path().native())};
  } catch (const Error& error) {
    return {"nvrtc", false, error.what()};
  }
}

}  // namespace gemmsmith
