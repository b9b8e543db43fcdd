// Quantisers, norms, a manifest's entries, and the commands that take any kind of operation.
#include <nlohmann/json.hpp>

#include "harness/elements.h"
#include "program.h"

namespace gemmsmith::cli {
namespace {

const std::string kQuantizer = " --granularity row --m 3 --k 200";
const std::string kNorm = " --kind norm --m 3 --k 200 --weight-dtype f32 --granularity row";
const std::string kLayer = " --in-channels 3 --out-channels 5 --size 6x9 --kernel 2x4 --gradients";

TEST_CASE_METHOD(Program, "run quantises a tensor from a file") {
  require_cpu();
  save("f", {{"x", tensor(f32, {2, 2}, {-254, 100, 1, 127})}, {"s", tensor(bf16, {}, {0.5})}});
  const auto results = [this](const std::string& flags, const Shape& scales) {
    CHECK(json("run --target cpu --check --out o --x f:x --out-dtype int8 " +
               flags)["check"]["passed"] == true);
    const Tensors out = read_safetensors(path("o"));
    CHECK((out.at("q").shape == Shape{2, 2} && out.at("scale").shape == scales));
    return std::pair(harness::decode_all(int8, out.at("q").bytes),
                     harness::decode_all(f32, out.at("scale").bytes));
  };
  CHECK(results("", {2}) == std::pair(Values{-127, 50, 1, 127}, Values{2, 1}));
  CHECK(results("--granularity block --transpose scale --stride x=5", {1, 2}).second ==
        Values{2, 1});
  CHECK(results("--scale f:s", {1}) == std::pair(Values{-128, 127, 2, 127}, Values{0.5}));

  refuses("run --kind quantizer --k 8", {"m is not given"});
  refuses("run --n 8" + kQuantizer, {"--n applies to a GEMM", "--granularity", "a quantiser"});
  refuses("run --kind quantizer --x f:x --m 3", {"m is 3 in --m, but 2 in --x"});
  refuses("run --transpose b" + kQuantizer, {"\"b\"", "x, q, scale"});
}

TEST_CASE_METHOD(Program, "run normalises tensors from a file") {
  require_cpu();
  save("f", {{"x", tensor(bf16, {1, 4}, {1, 2, 3, 4})},
             {"r", tensor(bf16, {1, 4}, {1, -4, -1, -2})},
             {"w", tensor(f32, {4}, {0, 1, 2, 3})}});
  const nlohmann::json report = json(
      "run --target cpu --check --out o --x f:x --residual f:r --weight f:w --weight-offset 1");
  CHECK((report["check"]["passed"] == true && report["problem"]["weight_dtype"] == "f32"));
  const Tensors out = read_safetensors(path("o"));
  CHECK(harness::decode_all(bf16, out.at("sum").bytes) == Values{2, -2, 2, 2});
  CHECK(harness::decode_all(bf16, out.at("y").bytes) == Values{1, -2, 3, 4});

  refuses("run --centered --x f:x --weight f:w --weight-dtype f16",
          {"--weight-dtype is f16", "f32"});
  refuses("run --centered --m 1 --k 8 --n 8", {"--n applies to a GEMM", "a norm"});
  refuses("run --stride q=8" + kNorm, {"\"q\"", "x, residual, y, sum, scale"});
}

TEST_CASE_METHOD(Program, "every command takes a convolution and a quantiser and a norm") {
  require_cpu();
  for (const std::string& operation : {kLayer, kQuantizer, kNorm}) {
    CAPTURE(operation);
    const nlohmann::json kernels = json("explain --target sm_90a" + operation)["kernels"];
    const nlohmann::json sources = json("emit --target sm_90a" + operation)["sources"];
    CHECK(kernels.at(0)["name"] == sources.at(0)["name"]);
    CHECK(holds(sources[0]["source"].get<std::string>(), "__global__"));
    CHECK(json("precompile --target cpu" + operation)["compiled"] > 0);
    CHECK(json("run --target cpu --check --on-miss fail" + operation)["check"]["passed"] == true);
  }
  for (const std::string& operation : {kQuantizer, kNorm}) {
    const auto timings = json("bench --target cpu" + operation)["results"].at(0)["timings"];
    CHECK((timings.size() == 1 && timings[0]["us"] > 0));
  }

  // On a CPU, a convolution multiplies its patches with ordinary products.
  const auto trial =
      json("tune --target cpu --budget 0.001 --candidates 1" + kLayer)["trials"].at(0);
  CHECK((trial["n"] == 5 && trial["k"] == 24));
  refuses("tune --target cpu" + kQuantizer, {"nothing to tune", "no ordinary product"});
}

TEST_CASE_METHOD(Program, "a command takes one entry of a manifest") {
  save("f", {{"a", tensor(bf16, {2, 3}, {1, 2, 3, 4, 5, 6})},
             {"bt", tensor(bf16, {3, 1}, {1, 0, -1})},
             {"half", tensor(f16, {2, 3})}});
  test::write_text(path("m.json"), R"({"version": 1, "problems": [
      {"name": "up", "m": [0, 8], "n": 1, "k": 3, "alpha": 2, "b_layout": {"transposed": true}},
      {"kind": "quantizer", "m": [0, 8], "k": 3}]})");
  const std::string entry = "--manifest m.json --entry ";
  CHECK(result(entry + "up --a f:a --b f:bt", {2, 1}) == Values{-4, -4});
  CHECK(json("run --target cpu --check --m 5 " + entry + "1")["check"]["checked"] == 15);
  CHECK(json("precompile --target cpu --dry-run " + entry + "up")["quantizers"].empty());

  refuses("run --manifest m.json", {"2 such problems", "--entry"});
  refuses("run " + entry + "down", {"\"down\""});
  refuses("run " + entry + "up --m 9", {"m is 9", "0..8"});
  refuses("run " + entry + "up --n 9", {"--n does not apply to a manifest"});
  refuses("run " + entry + "up --b f:a", {"--b", "must be [3, 1]"});
  refuses("run " + entry + "up --a f:half", {"--a", "must be BF16"});
  refuses("run " + entry + "up --x f:a", {"--x", "reads no tensor x"});
  refuses("bench " + entry + "1 --sweep", {"apply to a GEMM"});
}

TEST_CASE_METHOD(Program, "the commands take a layer of experts") {
  require_cpu();
  test::write_text(path("m.json"), R"({"version": 1, "problems": [{"kind": "moe", "m": [0, 8],
      "picks": 2, "experts": 4, "hidden": 32, "width": 16, "ids": "int64", "routing": {}}]})");
  const std::string layer = " --target cpu --manifest m.json --m 3";
  CHECK(json("run --check --out o" + layer)["check"]["checked"] == 3 * 32);
  CHECK(read_safetensors(path("o")).at("ids").dtype == "I64");
  CHECK(json("precompile --target cpu --manifest m.json")["targets"][0]["stored"] > 2);
}

TEST_CASE_METHOD(Program, "flags and files describe a layer of experts") {
  require_cpu();
  const std::string run = "run --target cpu --check --experts 4 --width 32 ";
  const auto routed = json(
      run + "--m 3 --picks 2 --hidden 64 --packing mxfp4 --renormalize --ids-dtype int64 --out o");
  CHECK(routed["check"]["checked"] == 3 * 64);
  CHECK(routed["problem"]["down_packing"]["code"] == "e2m1");
  CHECK(routed["problem"]["routing"]["renormalize"] == true);

  const auto given = json(run + "--x o:y --ids o:ids --weights o:weights --scaling row");
  CHECK(given["check"]["checked"] == 3 * 64);
  CHECK(given["problem"]["ids"] == "int64");
  CHECK_FALSE(given["problem"].contains("routing"));
  refuses(run + "--m 3 --hidden 64", {"--picks, or --ids FILE"});
  refuses(run + "--x o:y --picks 2 --hidden 65", {"65"});
  refuses(run + "--m 3 --picks 2 --hidden 64 --n 8", {"a layer of experts"});
}

}  // namespace
}  // namespace gemmsmith::cli
