#include "compile/nvrtc.h"

#include <algorithm>

#include "compile/spills.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith {
namespace {

Source kernel(const std::string& body, const std::string& architecture = "sm_90a") {
  if (const Component nvrtc = nvrtc_component(); !nvrtc.found) test::skip(nvrtc.detail);
  return {.name = "probe",
          .text = "extern \"C\" __global__ void probe(float* x) {" + body + "}",
          .architecture = architecture,
          .options = {"-std=c++20"}};
}

bool mentions(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("NVRTC makes a CUBIN and keeps the report of ptxas") {
  const Binary binary = compile_with_nvrtc(kernel("x[threadIdx.x] = 1;"));
  CAPTURE(binary.log);
  CHECK(binary.bytes.starts_with("\177ELF"));
  CHECK(binary.compiler.starts_with("NVRTC 1"));
  CHECK(mentions(binary.log, "'sm_90a'"));
  CHECK(mentions(binary.log, " 0 bytes spill stores"));
  CHECK_FALSE(spills(binary));
}

TEST_CASE("NVRTC's log reports spills") {
  Source source = kernel(R"(
    float held[64];
    for (int i = 0; i < 64; ++i) held[i] = static_cast<volatile float*>(x)[i];
    for (int i = 0; i < 64; ++i) static_cast<volatile float*>(x)[i] = held[63 - i];)");
  source.options.emplace_back("--maxrregcount=24");
  const Binary binary = compile_with_nvrtc(source);
  CAPTURE(binary.log);
  CHECK(spills(binary));
}

TEST_CASE("NVRTC's log reports lost performance") {
  // Without launch bounds, ptxas has to ignore this instruction.
  const std::string log =
      compile_with_nvrtc(kernel(R"(asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");)")).log;
  CAPTURE(log);
  CHECK(mentions(log, "C75"));
}

TEST_CASE("A compile error carries NVRTC's log") {
  const Source undefined = kernel("x[0] = missing;");
  CHECK_ERROR(compile_with_nvrtc(undefined), Status::compile_failed, "probe.cu(1)", "\"missing\"");
  CHECK_ERROR(compile_with_nvrtc(kernel("asm(\"nonsense;\");")), Status::compile_failed,
              "nonsense");
  CHECK_ERROR(compile_with_nvrtc(kernel("", "sm_1")), Status::compile_failed, "sm_1",
              "does not know that chip");
  CHECK_ERROR(compile_with_nvrtc(kernel("", "compute_90")), Status::compile_failed, "no CUBIN");
}

TEST_CASE("GEMMSMITH_NVRTC is the only library tried") {
  const test::ScopedVariable named("GEMMSMITH_NVRTC", "/opt/libnvrtc.so");
  CHECK(nvrtc_candidates(std::nullopt) == std::vector<std::string>{"/opt/libnvrtc.so"});
}

TEST_CASE("NVRTC is never sought in the working directory") {
  const test::ScopedVariable named("GEMMSMITH_NVRTC", {}), cuda("CUDA_HOME", {}), home("HOME", {}),
      data("XDG_DATA_HOME", {});
  CHECK(nvrtc_candidates(std::nullopt) ==
        std::vector<std::string>{"libnvrtc.so.13", "libnvrtc.so.12",
                                 "/usr/local/cuda/lib64/libnvrtc.so.13",
                                 "/usr/local/cuda/lib64/libnvrtc.so.12"});
}

TEST_CASE("NVRTC is sought in CUDA_HOME and where the set-up script puts it") {
  const test::ScopedVariable named("GEMMSMITH_NVRTC", {}), cuda("CUDA_HOME", "/cuda"),
      home("HOME", "/home/me"), data("XDG_DATA_HOME", {});
  const auto candidates = nvrtc_candidates(std::nullopt);
  CHECK(std::ranges::count(candidates, "/cuda/lib64/libnvrtc.so.12") == 1);
  CHECK(std::ranges::count(candidates, "/home/me/.local/share/gemmsmith/nvrtc/libnvrtc.so.13") ==
        1);
}

}  // namespace
}  // namespace gemmsmith
