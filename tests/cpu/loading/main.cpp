// A program that links libgemmsmith has no LLVM in it until it compiles for the CPU.
//
// Usage: gemmsmith_loading_test with-llvm | without-llvm
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

#include "gemmsmith/gemmsmith.hpp"

namespace gs = gemmsmith;

namespace {

void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "It is not true that %s.\n", claim);
  std::exit(1);
}

bool llvm_is_mapped() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/libLLVM") != std::string::npos) return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  const bool built_with_llvm = argc > 1 && std::string_view(argv[1]) == "with-llvm";
  const gs::Problem problem{.m = 64, .n = 64, .k = 64};
  const gs::Context gpu({.target = "sm_90a"}), cpu({.target = "cpu"});
  require(!gpu.emit(problem).empty() && !cpu.emit(problem).empty(), "both targets emit");
  require(!llvm_is_mapped(), "emitting leaves LLVM unloaded");
  try {
    (void)cpu.compile(problem);
    require(built_with_llvm, "a build without LLVM refuses to compile for the CPU");
  } catch (const gs::Error& error) {
    std::puts(error.what());
    require(!built_with_llvm, "a build with LLVM compiles for the CPU");
    require(error.status() == gs::Status::unavailable, "the status is unavailable");
    require(std::string_view(error.what()).find("-DGEMMSMITH_CPU=ON") != std::string_view::npos,
            "the error names the remedy");
  }
  require(llvm_is_mapped() == built_with_llvm, "compiling loads LLVM if there is one");
}
