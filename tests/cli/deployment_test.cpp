#include <algorithm>
#include <nlohmann/json.hpp>

#include "program.h"

namespace gemmsmith::cli {
namespace {

using nlohmann::json;

const std::string kConfig =
    R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2,
    "intermediate_size": 24, "vocab_size": 50, "dtype": "float32")";

struct WithModel : Program {
  explicit WithModel(const std::string& more = "") {
    test::write_text(path("config.json"), kConfig + more + '}');
  }
};

TEST_CASE("A precompiled model serves a smaller range with no compiler") {
  const WithModel program;
  program.require_cpu();
  const test::ScopedVariable policy("GEMMSMITH_ON_MISS", "fail");
  const std::string precompile = "precompile --target cpu --model . --max-tokens 64";
  const json first = program.json(precompile + " --shard 1/2"),
             second = program.json(precompile + " --shard 2/2");
  CHECK((first["compiled"] > 0 && second["compiled"] > 0 && second["cached"] == 0));
  const json again = program.json(precompile + " --write-manifest m.json");
  CHECK(again["compiled"] == 0);
  CHECK(again["cached"] == first["compiled"].get<int>() + second["compiled"].get<int>());
  CHECK((again["problems"][0]["n"] == 96 && again["problems"][0]["k"] == 32));
  CHECK(program.json("precompile --target cpu --manifest m.json --on-miss fail")["problems"] ==
        again["problems"]);
  for (const std::string most : {"64", "33", "2"}) {
    const json run = program.json(
        "run --target cpu --m 2 --n 96 --k 32 --dtype f32 --check --on-miss fail --max-m " + most);
    CHECK(run["check"]["passed"] == true);
  }
}

TEST_CASE("precompile takes several targets and chips, and skips what one cannot do") {
  const WithModel program;
  program.require_cpu();
  const std::string dry = "precompile --model config.json --max-tokens 8 --dry-run ";
  const json chips = program.json(dry + "--target cpu,sm_90a --chip H100-PCIe,78");
  REQUIRE(chips["targets"].size() == 3);
  CHECK((chips["targets"][0]["sms"] == 114 && chips["targets"][1]["sms"] == 78));
  CHECK((chips["targets"][2]["target"] == "cpu" && chips["compiled"] == 0));
  CHECK(program.json(dry + "--chip h20")["targets"][0]["target"] == "sm_90a");

  const Outcome partly = program.run(dry + "--target sm_90a --dtype e4m3fnuz --json");
  CHECK(partly.status == 0);
  CHECK(holds(partly.err, "warning: skipped qkv, q, k, v, o, gate_up, gate, up, down for sm_90a"));
  // The head is left, padded and as it is.
  CHECK(json::parse(partly.out)["problems"].size() == 2);
  CHECK(json::parse(partly.out)["share"] == 0.2);
  CHECK(program.run("precompile --target sm_90a --m 8 --n 8 --k 8 --dtype e4m3fnuz").status == 2);
}

TEST_CASE("The flags of a model reach its manifest") {
  const WithModel program(
      R"(, "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]})");
  const auto gate_up = [&](const std::string& flags) {
    (void)program.json("precompile --target sm_90a --model . --dry-run --write-manifest m.json " +
                       flags);
    const json all = json::parse(test::read_text(program.path("m.json")))["problems"];
    return *std::ranges::find(all, json("gate_up"), [](const json& x) { return x["name"]; });
  };
  CHECK(gate_up("")["static_weights"] == true);
  CHECK(
      gate_up("--max-tokens 7 --no-static-weights --swiglu --out-dtype f16 --transpose "
              "scale-a --batch-invariant --max-sms 64") ==
      json::parse(
          R"({"name": "gate_up", "m": [0, 7], "n": 48, "k": 32, "a": "e4m3", "b": "e4m3", "d": "f16", "scaling": "block_1x128",
          "epilogue": "silu(gate) * up", "gating": "halves", "scale_a_layout": {"transposed": true}, "batch_invariant": true, "max_sms": 64})"));
  CHECK(gate_up("--biases --bias-dtype f16")["bias"] == "f16");
}

TEST_CASE_METHOD(Program, "A name in a manifest keeps its letters and loses its controls") {
  test::write_text(
      path("m.json"),
      R"({"version": 1, "problems": [{"name": "tête\u001b", "m": 8, "n": 8, "k": 8}]})");
  const auto report = json("precompile --target sm_90a --manifest m.json --dry-run");
  CHECK(report["problems"][0]["name"] == "tête?");
}

TEST_CASE_METHOD(Program, "A manifest that was recorded on a CPU serves a GPU") {
  test::write_text(path("m.json"),
                   R"({"version": 1, "problems": [{"m": 8, "n": 8, "k": 8, "max_threads": 4}]})");
  CHECK(json("precompile --target sm_90a --manifest m.json --dry-run")["problems"].size() == 1);
}

TEST_CASE("precompile and tune refuse flags that would have no effect") {
  const WithModel program;
  program.refuses("precompile", {"--model", "--manifest"});
  program.refuses("precompile --model . --manifest m.json", {"both"});
  program.refuses("precompile --model . --n 8", {"--n does not apply to a model"});
  program.refuses("precompile --model . --scaling weight_row", {"weight_row", "manifest"});
  program.refuses("precompile --model . --transpose b", {"scale-a and scale-b"});
  program.refuses("precompile --manifest m.json --dtype f16", {"--dtype", "manifest"});
  program.refuses("precompile --m 1 --n 8 --k 8 --tp 2", {"--tp", "--model"});
  program.refuses("precompile --manifest config.json", {"unknown key"});
  program.refuses("precompile --model . --write-manifest config.json", {"the input"});
  test::write_text(program.path("model.safetensors"), "");
  program.refuses("precompile --model . --write-manifest model.safetensors", {"the input"});
  program.refuses("precompile --model . --chip h101", {"h101", "h100-pcie"});
  program.refuses("precompile --model . --chip h20 --target cpu", {"sm_90a"});
  program.refuses("precompile --model . --target sm_90a,tpu", {"tpu"});
  for (const std::string shard : {"3/2", "1", "0/0", "a/b"})
    program.refuses("precompile --model . --shard " + shard, {"--shard"});
  program.refuses("tune --model . --target cpu,sm_90a", {"only precompile"});
  program.refuses("tune --model . --budget 0", {"--budget"});
  program.refuses("tune --model . --candidates 0", {"--candidates"});
}

TEST_CASE("precompile fails if it cannot store its kernels") {
  const WithModel program;
  program.require_cpu();
  const Outcome outcome =
      program.run("precompile --target cpu --m 1 --n 8 --k 8 --cache-dir config.json/cache");
  CHECK(outcome.status == 1);
  CHECK(holds(outcome.err, "could not be stored"));
}

TEST_CASE_METHOD(Program, "precompile fills the directory that it is given, or fails") {
  require_cpu();
  // A layer, which has two kernels on any CPU.
  const std::string precompile =
      "precompile --target cpu --max-m 512 --n 4096 --k 4096 --cache-dir ";
  const Outcome small = run(precompile + "old --cache-max-size 1K");
  CHECK(small.status == 1);
  CHECK(holds(small.err, "cap is 1.0 KiB"));

  const nlohmann::json copied = json(precompile + "image --cache-layer old");
  CHECK((copied["compiled"] == 0 && copied["from_layers"] == copied["targets"][0]["stored"]));
  CHECK(run(precompile + "image --on-miss fail").status == 0);
  CHECK(holds(run(precompile + "part --cache-layer old --shard 0/1000").out, "holds 1 of all"));
}

TEST_CASE_METHOD(Program, "precompile fails if one target's kernels evict another's") {
  require_cpu();
  const std::string precompile = "precompile --m 1 --n 8 --k 8 --target ";
  const Outcome gpu = run(precompile + "sm_80");
  if (holds(gpu.err, "no compiler")) test::skip(gpu.err);
  (void)json(precompile + "cpu");
  const int bytes = json("cache ls")["caches"][0]["bytes"];
  const Outcome both =
      run(precompile + "cpu,sm_80 --cache-layer cache --cache-dir image --cache-max-size " +
          std::to_string(bytes - 1));
  CHECK(both.status == 1);
  CHECK(holds(both.err, "of the kernels for cpu"));
}

TEST_CASE_METHOD(Program, "precompile says that Hopper does not ask for sm_90") {
  const std::string dry = "precompile --m 8 --n 64 --k 64 --dry-run --target ";
  CHECK(holds(run(dry + "sm_90").err, "pass --target sm_90a"));
  CHECK(run(dry + "sm_90,sm_90a").err.empty());
}

TEST_CASE("What tune stores is what explain and precompile then use") {
  const WithModel program;
  program.require_cpu();
  const std::string problem = " --target cpu --max-m 4 --n 64 --k 64 --dtype f32 --threads 1";
  const json tuned = program.json("tune --m 4 --candidates 2" + problem);
  const json trial = tuned["trials"].at(0);
  CHECK((trial["m"] == 4 && trial["schedules"] == 3 && trial["planned_us"] > 0));
  // Which schedule wins is up to the machine.
  const json stored = json::parse(test::read_text(tuned["file"].get<std::string>()));
  CHECK(stored["tuned"].size() == tuned["winners"]);
  CHECK(holds(program.run("explain" + problem).out, "Tuned") == trial.contains("winner"));
  CHECK_FALSE(holds(program.run("explain --no-tuning" + problem).out, "Tuned"));
  (void)program.json("precompile" + problem);
  CHECK(program.json("run --check --on-miss fail" + problem)["check"]["passed"] == true);

  program.refuses("tune --tuning config.json" + problem, {"config.json", "unknown key"});
  CHECK(test::read_text(program.path("config.json")) == kConfig + '}');
}

TEST_CASE("tune stops when its time is spent, and says what is left") {
  const WithModel program;
  program.require_cpu();
  const json tuned = program.json("tune --target cpu --model . --max-tokens 4 --budget 0.001");
  CHECK(tuned["trials"].size() == 1);
  CHECK(tuned["untried"] == 20);
}

}  // namespace
}  // namespace gemmsmith::cli
