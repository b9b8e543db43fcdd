// What people type, and what reaches their terminal.
#include "util/text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "gemmsmith/manifest.h"
#include "program.h"

namespace gemmsmith::cli {
namespace {

bool is_plain(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

TEST_CASE_METHOD(Program, "no control from a file or its name is printed") {
  require_cpu();
  // ESC, DEL, CSI and a right-to-left override.
  const std::string escaped = R"(x\u001b\u007f\u009b\u202e)";
  const auto name = nlohmann::json::parse('"' + escaped + '"').get<std::string>();
  save("w", {{name, tensor(int8, {1, 1})}, {"y", tensor(int8, {1, 1})}});
  test::write_text(
      path("m.json"),
      R"({"version": 1, "problems": [{"m": 1, "n": 8, "k": 8, "name": ")" + escaped + "\"}]}");
  test::write_text(path("key.json"), "{\"" + escaped + "\": 1}");
  const std::string writes = "run --target cpu --m 1 --n 1 --k 1 --out " + name;
  for (const std::string& arguments : std::vector<std::string>{
           "run --m 1 --b w", "precompile --target cpu --dry-run --manifest m.json",
           "precompile --manifest key.json", "run --m 1 --b " + name + '\x9b', writes,
           "cache ls --cache-dir " + name, "info --" + name}) {
    INFO(arguments);
    const Outcome text = run(arguments), json = run(arguments + " --json");
    CHECK(holds(text.out + text.err, "???"));
    CHECK(is_plain(text.out + text.err + json.out + json.err));
  }
  CHECK(json(writes)["out"] == name);
}

TEST_CASE_METHOD(Program, "names may be in any letter case") {
  const auto same = [this](const std::string& x) { CHECK(json(x) == json(lower_case(x))); };
  same(
      "EXPLAIN --TARGET SM_90A --chip H20 --M 8 --n 256 --k 256 --dtype FP8 --scaling BLOCK "
      "--out-scaling BLOCK --transpose SCALE-A --stride A=512 --on-miss FAIL");
  same("explain --target SM_90A --m 64 --n 64 --k 64 --tile 64X64X64 --cluster 1X1 --NO-SWAP");
  same("explain --target SM_90A --form GROUPS --group-sizes 8X16X32");
  same("CACHE LS --cache-max-size 1GIB");
  refuses("explain --target CPU --chip 78 --m 1 --n 8 --k 8", {"Add a GPU"});
  const test::ScopedVariable isa("GEMMSMITH_CPU_ISA", "GENERIC");
  CHECK(run("explain --target CPU --m 1 --n 8 --k 8").status == 0);
}

TEST_CASE_METHOD(Program, "an epilogue's operand B is not the matrix b") {
  (void)json(
      "precompile --target sm_90a --dry-run --write-manifest m.json --m 8 --n 8 --k 8 "
      "--stride B=16,A=24 --epilogue acc+B[m,n]");
  const Request request = read_manifest(path("m.json")).at(0);
  const auto& p = std::get<Problem>(request.problem);
  CHECK(p.operands.at(0).layout.stride == 16);
  CHECK((p.a_layout.stride == 24 && p.b_layout == Layout{}));
}

TEST_CASE_METHOD(Program, "paths may start with ~") {
  std::filesystem::create_directory(path("home"));
  const test::ScopedVariable home("HOME", path("home"));
  save("home/f", {{"b", tensor(bf16, {8, 8})}});
  (void)json("precompile --target sm_90a --dry-run --m 1 --b=~/f:b --write-manifest=~/m.json");
  CHECK(read_manifest(path("home/m.json")).size() == 1);
  CHECK(json("cache ls --cache-dir=~/k")["caches"][0]["directory"] == path("home/k").string());
}

TEST_CASE_METHOD(Program, "a number out of range gets the range") {
  for (const std::string alpha : {"1e-50", "1e50"}) {
    refuses("explain --m 1 --n 8 --k 8 --alpha " + alpha,
            {"--alpha", alpha, "from 1.2e-38 to 3.4e+38"});
  }
  refuses("explain --m 1 --n 8 --k 8 --stages -9999999999", {"from 0 to 2147483647"});
}

}  // namespace
}  // namespace gemmsmith::cli
