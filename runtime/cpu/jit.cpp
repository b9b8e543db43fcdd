#include "cpu/jit.h"

#include <dlfcn.h>

#include <filesystem>
#include <system_error>

#include "cpu/llvm/module.h"
#include "util/fail.h"
#include "util/fork.h"
#include "util/shared_library.h"

namespace gemmsmith::cpu {
namespace {

// The folder of the library or program that this code is part of.
std::filesystem::path own_folder() {
  Dl_info info{};
  const bool named = dladdr(reinterpret_cast<void*>(&own_folder), &info) != 0;
  // For a program, the loader gives argv[0], which need not be a path.
  const bool is_path = named && std::string_view(info.dli_fname).find('/') != std::string::npos;
  std::error_code ignored;
  return std::filesystem::canonical(is_path ? info.dli_fname : "/proc/self/exe", ignored)
      .parent_path();
}

// Found as the library loads, since its path may be relative to a directory that the host leaves.
const std::filesystem::path& module_path() {
  static const std::filesystem::path path = own_folder() / "libgemmsmith_llvm.so";
  return path;
}
[[maybe_unused]] const std::filesystem::path& kFoundEarly = module_path();

const GemmsmithLlvm& open_module() {
  const SharedLibrary library(
      {std::filesystem::path("/") / module_path()},
      "The CPU target needs that module and the LLVM that it was built with. Install llvm-dev, "
      "version 14 to 22, and build gemmsmith with -DGEMMSMITH_CPU=ON.");
  decltype(gemmsmith_llvm_1)* entry = nullptr;
  library.bind(entry, "gemmsmith_llvm_1");
  const GemmsmithLlvm* functions = entry();
  if (functions == nullptr) {
    fail(Status::unavailable, "The LLVM of {} cannot target this CPU. Build with one that can.",
         library.name());
  }
  return *functions;
}

const GemmsmithLlvm& llvm() {
  const NoFork loading;
  static const GemmsmithLlvm& functions = open_module();
  return functions;
}

void unload(void* loaded) {
  const NoFork inside_llvm;
  llvm().unload(loaded);
}

GemmsmithSink into(std::string& text) {
  return {&text, [](void* context, const char* bytes, std::size_t size) {
            static_cast<std::string*>(context)->append(bytes, size);
          }};
}

}  // namespace

std::string host_architecture() { return llvm().host; }

std::string plain_architecture(const Isa& isa) {
  const std::string_view host = llvm().host;
  const std::string_view triple = isa.triple.empty() ? host.substr(0, host.find(' ')) : isa.triple;
  return fmt::format("{} generic {}", triple, isa.features);
}

Binary compile_with_llvm(const Source& source) {
  Binary binary{.bytes = {}, .compiler = llvm().version, .log = {}};
  if (!llvm().compile(source.text.data(), source.text.size(), source.architecture.c_str(),
                      into(binary.bytes), into(binary.log))) {
    fail(Status::compile_failed, "{} could not compile {}:\n{}", binary.compiler, source.name,
         binary.log);
  }
  return binary;
}

LoadedObject::LoadedObject(const Binary& binary) : handle_(nullptr, unload) {
  const NoFork inside_llvm;
  std::string log;
  handle_.reset(llvm().load(binary.bytes.data(), binary.bytes.size(), into(log)));
  if (!handle_) fail(Status::runtime_failed, "{} could not load a kernel: {}", llvm().version, log);
}

EntryPoints LoadedObject::entry_points(const KernelSpec& spec) const {
  EntryPoints code;
  if (!spec.a_in_place) bind(code.pack_a, "pack_a");
  if (spec.path == Path::packed) bind(code.pack_b, "pack_b");
  for (int rows = 1; auto& multiply : code.multiply) {
    bind(multiply, fmt::format("multiply_{}", rows++).c_str());
  }
  bind(code.finish, "finish");
  return code;
}

void* LoadedObject::find(const char* name) const {
  const NoFork inside_llvm;
  std::string log;
  void* address = llvm().find(handle_.get(), name, into(log));
  if (address == nullptr) {
    fail(Status::runtime_failed, "{} could not link {}: {}", llvm().version, name, log);
  }
  return address;
}

Component llvm_component() {
  try {
    return {"llvm", true, fmt::format("{}, through {}", llvm().version, module_path().string())};
  } catch (const Error& error) {
    return {"llvm", false, error.what()};
  }
}

}  // namespace gemmsmith::cpu
