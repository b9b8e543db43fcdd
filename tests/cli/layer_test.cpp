// Packed weights on the command line: random ones, and a checkpoint's.
#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace gemmsmith::cli {
namespace {

const std::string kSizes = " --target cpu --m 2 --n 8 --k 64";

TEST_CASE_METHOD(Program, "a packing is named by a flag, and kept by a manifest") {
  require_cpu();
  const nlohmann::json report = json("run --check --packing INT4,zeros,f16,32" + kSizes);
  CHECK(report["check"]["passed"] == true);
  CHECK(report["problem"]["packing"] ==
        nlohmann::json{{"code", "int4"}, {"group", 32}, {"scale", "f16"}, {"zero_points", true}});
  CHECK(run("precompile --dry-run --write-manifest m --packing nvfp4" + kSizes).status == 0);
  CHECK(holds(run("explain --target cpu --manifest m").out, "bf16 x e2m1,16,e4m3"));

  refuses("run --packing int3" + kSizes, {"--packing is \"int3\"", "int4"});
  refuses("run --packing int4,48" + kSizes, {"packing.group is 48"});
  refuses("run --packing int4,f64" + kSizes, {"--packing is \"f64\"", "e8m0"});
}

TEST_CASE_METHOD(Program, "a checkpoint's layer is packed by the config beside it") {
  require_cpu();
  // Each word has the codes 9 and 10, and then six of 0.
  save("model.safetensors", {{"up.qweight", tensor(int32, {4, 2}, Values(8, 0xa9))},
                             {"up.scales", tensor(f16, {1, 2}, {1, 0.5})},
                             {"up.bias", tensor(f16, {2}, {100, 0})},
                             {"x", tensor(bf16, {1, 32})}});
  const std::string layer = "--a model.safetensors:x --layer model.safetensors:up";
  refuses("run " + layer, {"lacks \"bits\"", "quantization_config"});
  std::ofstream(path("quantize_config.json")) << R"({"bits": 4, "group_size": -1, "sym": true})";
  CHECK(result(layer, {1, 2}) == Values{100 - 180, -90});

  refuses("run --m 1 --layer model.safetensors:upp", {"no layer \"upp\"", "up.scales"});
  refuses("run --k 64 " + layer, {"k is 64 in --k", "32 in --layer"});
  refuses("run --batch 3 " + layer, {"--layer", "[3, "});
  refuses("run --packing int4 " + layer, {"--layer tells it"});
  refuses("run --b model.safetensors:x " + layer, {"--b is given, but B is packed"});
  refuses("run --out quantize_config.json " + layer, {"would replace", "--layer"});
}

}  // namespace
}  // namespace gemmsmith::cli
