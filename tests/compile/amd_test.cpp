#include "compile/amd.h"

#include <filesystem>

#include "compile/clang.h"
#include "compile/hiprtc.h"
#include "compile/spills.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace gemmsmith {
namespace {

Source kernel(const std::string& body, const std::string& chip = "gfx942") {
  return {.name = "probe",
          .text = "extern \"C\" __attribute__((global)) void probe(float* x) {" + body + "}",
          .architecture = chip,
          .options = {"-O3", "-nogpulib", "-fuse-cuid=none"}};
}

const Hiprtc& hiprtc() {
  try {
    return Hiprtc::instance();
  } catch (const Error& error) {
    test::skip(error.what());
  }
}

// A block of 1024 threads, which is the default, leaves each 128 registers.
constexpr const char* kCrowded = R"(
  volatile float* mine = x + __builtin_amdgcn_workitem_id_x();
  float held[160];
  _Pragma("unroll") for (int i = 0; i < 160; ++i) held[i] = mine[i];
  _Pragma("unroll") for (int i = 0; i < 160; ++i) mine[i] = held[159 - i];)";

void expect_working(const auto& compiler) {
  const Binary binary = compiler.compile(kernel("*x = 1;"));
  CHECK(binary.bytes.starts_with("\177ELF"));
  CHECK(binary.compiler == compiler.name());
  CHECK(compiler.compile(kernel("*x = 1;")).bytes == binary.bytes);
  CHECK_FALSE(spills(binary));
  CHECK(spills(compiler.compile(kernel(kCrowded))));
  test::check_error([&] { (void)compiler.compile(kernel("*x = missing;")); },
                    Status::compile_failed, {"probe", "gfx942", "missing"});
}

TEST_CASE("hiprtc makes the same code object each time and reports errors") {
  const Hiprtc& compiler = hiprtc();
  CHECK(compiler.can_build_for("gfx942"));
  CHECK_FALSE(compiler.can_build_for("gfx94"));
  expect_working(compiler);
}

TEST_CASE("clang makes the same code object each time and reports errors") {
  const auto clang = Clang::find("gfx942");
  if (!clang) test::skip("no clang knows gfx942");
  expect_working(*clang);
}

TEST_CASE("A chip that hiprtc does not know never reaches it") {
  hiprtc();
  test::check_error([] { compile_for_amd(kernel("", "gfx9999")); }, Status::unavailable,
                    {"No compiler knows gfx9999", "too old", "GEMMSMITH_CLANG"});
}

TEST_CASE("A clang that crashes leaves only an error") {
  const test::ScratchDirectory scratch;
  // No shell may see this name.
  const std::filesystem::path path = scratch.path() / "clang; $(false)";
  test::write_text(path, R"(#!/bin/sh
case $1 in
  -dumpversion) echo 22.0.0 ;;
  --target=*) printf '\tgfx942\n' ;;
  *) echo last words >&2; kill -KILL $$ ;;
esac
)");
  permissions(path, std::filesystem::perms::owner_all);
  const test::ScopedVariable variable("GEMMSMITH_CLANG", path);
  CHECK_FALSE(Clang::find("gfx950").has_value());
  const auto clang = Clang::find("gfx942");
  REQUIRE(clang.has_value());
  test::check_error([&] { (void)clang.value().compile(kernel("")); }, Status::compile_failed,
                    {"signal 9", "last words"});
}

}  // namespace
}  // namespace gemmsmith
