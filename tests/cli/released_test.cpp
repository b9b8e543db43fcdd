// The flags that the manuals of released versions show. Lines are only ever added here.
#include <nlohmann/json.hpp>

#include "program.h"

namespace gemmsmith::cli {
namespace {

TEST_CASE_METHOD(Program, "every flag of a released manual is accepted") {
  require_cpu();
  save("f", {{"a", tensor(e4m3, {2, 4})},
             {"d", tensor(f32, {2, 2})},
             {"n", tensor(f32, {2})},
             {"one", tensor(f32, {1})},
             {"x", tensor(f32, {1, 1, 2})},
             {"y", tensor(f32, {1, 1, 1})}});
  test::write_text(path("config.json"),
                   R"({"model_type": "mixtral", "num_hidden_layers": 1, "num_key_value_heads": 2,
      "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 256,
      "vocab_size": 64, "hidden_act": "silu", "dtype": "bfloat16", "num_local_experts": 2, "num_experts_per_tok": 1})");
  test::write_text(path("t.json"), R"({"version": 1, "tuned": []})");
  const std::string explain = "explain --target sm_90a --m 128 --n 256 --k 256 ";
  const std::string small = " --target cpu --m 2 --n 8 --k 8 --threads 1";
  const std::string model = "precompile --chip h20 --dry-run --model . --max-tokens 4 ";
  const std::vector<std::string> commands{
      ("info --cache-dir c --cache-layer . --cache-max-size 1G --trust-cache --on-miss warn "
       "--verbose --tuning t.json"),
      explain +
          "--no-tuning --max-m 128 --dtype fp8 --b-dtype e5m2 --out-dtype f16 --scaling "
          "row --fast-accum --alpha 2 --beta 1 --bias-dtype f32 --seed 3",
      explain +
          "--batch 2 --max-batch 4 --inner-batch 2 --transpose a,b --stride a=384,d=512 "
          "--batch-stride b=0 --inner-stride a=0",
      explain + "--form experts --group-sizes 100,28 --gather --scatter",
      explain +
          "--tile 128x128x64 --stages 3 --split-k 1 --cluster 1x2 --tma --persistent "
          "--no-swap --no-device-maps",
      explain + "--no-tma --no-persistent --swap",
      explain +
          "--device-maps --static-weights --no-dependent-launch --batch-invariant "
          "--max-sms 64",
      explain +
          "--epilogue gate*up+r[n] --operand-dtype r=f16 --gating interleaved "
          "--out-scaling block",
      ("run --target cpu --check --out o --a f:a --b f:a --c f:d --scale-a f:one --scale-b f:n "
       "--bias f:n"),
      "run --target cpu --a f:a --b f:a --scale-d f:one --epilogue acc+r[n] --operand r=f:n",
      ("run --target cpu --x f:x --weight f:x --dy f:y --with-bias --conv-stride 2 --padding 0 "
       "--dilation 1 --groups 1"),
      ("bench --target cpu --in-channels 1 --out-channels 1 --size 2 --kernel 2 --transposed "
       "--channels-last --all-forms"),
      "explain --target cpu --in-channels 1 --out-channels 1 --size 2 --kernel 2 --gradients",
      "bench --sweep" + small,
      "bench --host" + small,
      "tune --budget 0.001 --candidates 1" + small,
      model + "--tp 2 --ep 2 --swiglu --no-biases --no-static-weights --shard 1/2",
      model + "--biases --write-manifest m.json",
      "precompile --target sm_90a --dry-run --manifest m.json"};
  for (const std::string& arguments : commands) CHECK(json(arguments)["version"] == 1);
}

}  // namespace
}  // namespace gemmsmith::cli
