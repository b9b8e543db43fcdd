#include "model/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "program.h"
#include "util/json.h"

namespace gemmsmith::model {
namespace {

using cli::holds;
using nlohmann::json;

constexpr Status kBad = Status::invalid_argument;

const json kPlain =
    json::parse(R"({"model_type": "unheard_of", "hidden_size": 256, "num_attention_heads": 8,
  "num_key_value_heads": 2, "intermediate_size": 640, "vocab_size": 1000, "num_hidden_layers": 3,
  "hidden_act": "silu", "torch_dtype": "bfloat16"})");
const json kBlocks = json::parse(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");

Model derive_text(const std::string& text, const Serving& serving = {}) {
  const test::ScratchDirectory folder;
  test::write_text(folder.path() / "config.json", text);
  return derive(folder.path(), serving);
}

// A null removes a key.
Model plain_with(const std::string& patch, const Serving& serving = {}) {
  json config = kPlain;
  config.merge_patch(json::parse('{' + patch + '}'));
  return derive_text(config.dump(), serving);
}

Model quantised(const std::string& patch, const Serving& serving = {}) {
  json config = kBlocks;
  config.merge_patch(json::parse('{' + patch + '}'));
  return plain_with("\"quantization_config\": " + config.dump(), serving);
}

// Such as "qkv 384x256 e4m3+bias; experts.down 4*256x64".
std::string shapes(const Model& model) {
  std::vector<std::string> all;
  for (const Request& request : model.requests) {
    const auto* p = std::get_if<Problem>(&request.problem);
    if (p == nullptr) continue;
    all.push_back(fmt::format("{} {}{}x{}{}{}", request.name,
                              p->form == Form::experts ? fmt::format("{}*", p->batch.max) : "",
                              p->n, p->k, p->a == bf16 ? "" : fmt::format(" {}", name(p->a)),
                              p->bias ? "+bias" : ""));
  }
  return fmt::to_string(fmt::join(all, "; "));
}

template <class Kind = Problem>
Kind layer(const Model& model, std::string_view name) {
  const auto found = std::ranges::find_if(model.requests, [&](const Request& x) {
    return x.name.starts_with(name) && std::holds_alternative<Kind>(x.problem);
  });
  REQUIRE(found != model.requests.end());
  return std::get<Kind>(found->problem);
}

TEST_CASE("A model with the standard keys is derived whatever its name") {
  const Model model = plain_with("", {.max_tokens = 99});
  CHECK(shapes(model) == "qkv 384x256; o 256x256; gate_up 1280x256; down 256x640; head 1000x256");
  CHECK(model.requests.front() ==
        Request{"qkv", validate({.m = up_to(99), .n = 384, .k = 256}), {.static_weights = true}});
  CHECK(model.warnings.empty());
  CHECK(shapes(plain_with(R"("head_dim": 64)")).starts_with("qkv 768x256; o 256x512;"));
  CHECK(shapes(plain_with(R"("num_key_value_heads": null)")).starts_with("qkv 768x256;"));
  CHECK(shapes(plain_with(R"("model_type": "qwen2")")).starts_with("qkv 384x256+bias; o 256x256;"));

  CHECK(shapes(plain_with(R"("attn_output_gate": true)")).starts_with("qkv 640x256; o 256x256;"));
  CHECK(shapes(plain_with(R"("model_type": "phi", "hidden_act": "gelu_new")"))
            .ends_with("o 256x256+bias; up 640x256+bias; down 256x640+bias; head 1000x256+bias"));

  const std::string nested =
      json{{"torch_dtype", "float16"}, {"hidden_size", 8}, {"text_config", kPlain}}.dump();
  CHECK(derive_text(nested).requests == plain_with("").requests);
  const std::string odd =
      R"({"limit": [-Infinity, Infinity, NaN], "a": "\"NaN\\", "vocab_size": 1,)" +
      kPlain.dump().substr(1);
  CHECK(derive_text(odd).requests == plain_with("").requests);
}

TEST_CASE("Ranks divide heads and widths, and copy the few KV heads") {
  CHECK(shapes(plain_with("", {.tp = 2})) ==
        "qkv 192x256; o 256x128; gate_up 640x256; down 256x320; head 512x256");
  CHECK(shapes(plain_with("", {.tp = 8})).starts_with("qkv 96x256; o 256x32;"));
  // One rank adds the bias of a layer whose results are summed.
  CHECK(holds(shapes(plain_with(R"("attention_bias": true)", {.tp = 2})),
              "qkv 192x256+bias; o 256x128; o 256x128+bias;"));
  CHECK_ERROR(plain_with("", {.tp = 3}), kBad, "num_attention_heads is 8", "3 ranks", "--tp");
  CHECK_ERROR(plain_with(R"("num_key_value_heads": 3)", {.tp = 2}), kBad,
              "num_key_value_heads is 3");
  CHECK_ERROR(plain_with("", {.tp = 0}), kBad, "--tp is 0");
  CHECK_ERROR(plain_with("", {.ep = 2}), kBad, "no experts");
}

TEST_CASE("Experts go by three names, and are divided by --ep before --tp") {
  const std::string keys =
      fmt::format(R"("{}": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 96)",
                  GENERATE("num_local_experts", "num_experts", "n_routed_experts"));
  const Model model = plain_with(keys, {.max_tokens = 10});
  CHECK(holds(shapes(model),
              "o 256x256; router 8x256; experts.gate_up 8*192x256; experts.down 8*256x96; head"));
  CHECK(layer(model, "experts.down").m == up_to(20));
  CHECK(holds(shapes(plain_with(keys, {.tp = 4})), "router 8x256; experts.gate_up 8*48x256"));
  CHECK(holds(shapes(plain_with(keys, {.tp = 4, .ep = 2})), "experts.gate_up 4*96x256"));
  const Model wide = plain_with(keys, {.ep = 4, .max_tokens = 10, .gather = true, .scatter = true});
  const Problem first = layer(wide, "experts.gate_up"), second = layer(wide, "experts.down");
  CHECK((first.batch == 2 && first.n == 192 && first.m == up_to(80)));
  CHECK((first.gather && !first.scatter && !second.gather && second.scatter));
  CHECK(holds(shapes(plain_with(keys + R"(, "mlp_only_layers": [0])")), "gate_up 1280x256; down"));
  CHECK(holds(shapes(plain_with(keys + R"(, "shared_expert_intermediate_size": 32)")),
              "shared.gate_up 64x256; shared.down 256x32; shared.router 1x256"));
  CHECK_ERROR(plain_with(keys, {.ep = 3}), kBad, "experts is 8", "--ep");
  CHECK_ERROR(plain_with(keys, {.tp = 2, .ep = 3}), kBad, "multiple");
}

TEST_CASE("Latent attention, shared experts and dense first blocks are derived") {
  const std::string keys =
      R"("kv_lora_rank": 48, "qk_nope_head_dim": 24, "qk_rope_head_dim": 8, "v_head_dim": 20,
    "n_routed_experts": 4, "n_shared_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 96, "first_k_dense_replace": 1)";
  CHECK(shapes(plain_with(keys + R"(, "q_lora_rank": 72)", {.tp = 2})) ==
        "qkv_a 128x256; q_b 128x72; kv_b 176x48; o 256x80; gate_up 640x256; down 256x320; router "
        "4x256; "
        "experts.gate_up 4*96x256; experts.down 4*256x48; shared.gate_up 192x256; shared.down "
        "256x96; head 512x256");
  CHECK(shapes(plain_with(keys)).starts_with("kv_a 56x256; q 256x256; kv_b 352x48;"));
}

TEST_CASE("GPT-2's names are understood, and a doubt about the gate is settled both ways") {
  const Model gpt = derive_text(
      R"({"n_embd": 64, "n_head": 4, "n_inner": null, "vocab_size": 257, "activation_function": "gelu_new"})");
  CHECK(shapes(gpt) ==
        "qkv 192x64+bias; o 64x64+bias; up 256x64+bias; down 64x256+bias; head 257x64");
  CHECK(holds(gpt.warnings.at(0), "torch_dtype"));
  const Model doubt = plain_with(R"("hidden_act": "gelu")");
  CHECK(holds(shapes(doubt), "gate_up 1280x256; up 640x256; down"));
  CHECK(holds(doubt.warnings.at(0), "gate"));
  CHECK(holds(plain_with(R"("mamba_d_state": 16)").warnings.at(0), "mamba_d_state"));
}

TEST_CASE("A vision tower and its patch embedding are derived") {
  const std::string tower =
      R"("vision_config": {"hidden_size": 48, "num_heads": 4, "intermediate_size": 100, "in_channels": 3,
    "patch_size": 16, "temporal_patch_size": 2, "spatial_merge_size": 2, "out_hidden_size": 256})";
  const Model model = plain_with(tower, {.max_tokens = 10});
  CHECK(
      shapes(model).ends_with("vision.qkv 144x48+bias; vision.o 48x48+bias; vision.up 100x48+bias; "
                              "vision.down 48x100+bias; "
                              "vision.merger_up 192x192+bias; vision.merger_down 256x192+bias"));
  CHECK(layer(model, "vision.qkv").m == up_to(40));
  CHECK(layer<ConvProblem>(model, "vision.patches") == ConvProblem{.batch = up_to(40),
                                                                   .in_channels = 3,
                                                                   .out_channels = 48,
                                                                   .size = {2, 16, 16},
                                                                   .kernel = {2, 16, 16},
                                                                   .bias = true});

  const std::string terse = R"("vision_config": {"hidden_size": 256, "spatial_patch_size": 14})";
  const Model qwen2 = plain_with(terse + R"(, "model_type": "qwen2_vl")");
  CHECK(holds(shapes(qwen2), "vision.up 5120x1280+bias"));
  CHECK(layer<ConvProblem>(qwen2, "vision.patches").kernel == std::vector<std::int64_t>{2, 14, 14});
  CHECK_ERROR(plain_with(terse), kBad, "vision_config lacks the key");

  const Model clip = plain_with(
      R"("vision_config": {"model_type": "clip_vision_model", "hidden_size": 48, "num_attention_heads": 4,
    "intermediate_size": 96, "image_size": 64, "patch_size": 16})",
      {.max_tokens = 64});
  CHECK(layer<ConvProblem>(clip, "vision.patches") == ConvProblem{.batch = up_to(4),
                                                                  .in_channels = 3,
                                                                  .out_channels = 48,
                                                                  .size = {64, 64},
                                                                  .kernel = {16, 16}});
  CHECK(holds(clip.warnings.at(0), "projector"));
}

TEST_CASE("A key that is missing or wrong is named") {
  for (const char* key :
       {"hidden_size", "num_attention_heads", "intermediate_size", "vocab_size"}) {
    CHECK_ERROR(plain_with(fmt::format("\"{}\": null", key)), kBad, "config.json lacks the key",
                key);
    for (const char* value : {"0", "-4", "2.5", "\"256\"", "[256]", "1e12"}) {
      CHECK_ERROR(plain_with(fmt::format("\"{}\": {}", key, value)), kBad, key, "whole number");
    }
  }
  CHECK_ERROR(plain_with(R"("num_experts": 8)"), kBad, "num_experts_per_tok");
  CHECK_ERROR(plain_with(R"("kv_lora_rank": 8)"), kBad, "v_head_dim");
  CHECK_ERROR(plain_with(R"("hidden_size": 250)"), kBad, "head_dim");
  CHECK_ERROR(plain_with(R"("head_dim": 1e9)"), kBad, "past the limit");
  CHECK_ERROR(plain_with(R"("torch_dtype": "float64")"), kBad, "torch_dtype is \"float64\"");
  CHECK_ERROR(derive_text(R"({"hidden_size": Infinity})"), kBad, "hidden_size is \"Infinity\"");
  CHECK_ERROR(derive(test::ScratchDirectory().path(), {}), kBad, "cannot read", "config.json");
}

TEST_CASE("Quantised layers get their scaling, and the quantisers of their inputs") {
  const Model model = quantised("", {.max_tokens = 9, .transposed_scale_a = true});
  CHECK(
      shapes(model) ==
      "qkv 384x256 e4m3; o 256x256 e4m3; gate_up 1280x256 e4m3; down 256x640 e4m3; head 1000x256");
  CHECK(layer(model, "down") == validate({.m = up_to(9),
                                          .n = 256,
                                          .k = 640,
                                          .a = e4m3,
                                          .scaling = Scaling::block,
                                          .scale_a_layout = {true}}));
  CHECK(layer<QuantizerProblem>(model, "down") ==
        QuantizerProblem{.m = up_to(9),
                         .k = 640,
                         .granularity = Granularity::block_1x128,
                         .scale_layout = {true}});
  CHECK(model.requests.size() == 7);

  const Model fixed = quantised(R"("weight_block_size": null, "activation_scheme": "static")");
  CHECK(layer(fixed, "o").scaling == Scaling::tensor);
  CHECK(layer<QuantizerProblem>(fixed, "down").given_scale);
  CHECK(layer(quantised(R"("quant_method": "fbgemm_fp8")"), "o").scaling == Scaling::row);
  const Problem w8a8 =
      layer(quantised(R"("quant_method": "compressed-tensors", "config_groups": {"g": {
    "weights": {"num_bits": 8, "type": "int", "strategy": "channel"},
    "input_activations": {"num_bits": 8, "strategy": "token", "dynamic": true}}})"),
            "o");
  CHECK((w8a8.a == int8 && w8a8.scaling == Scaling::row && w8a8.d == bf16));
}

TEST_CASE("Exclusions match whole names, in some blocks or in all") {
  const auto excluding = [](std::string_view list) {
    return shapes(quantised(fmt::format("\"modules_to_not_convert\": [{}]", list)));
  };
  CHECK(excluding(R"("lm_head", "model.layers.0.mlp.gate", "proj", "layers.3")") ==
        shapes(quantised("")));
  for (const char* all : {R"("down_proj")", R"("*.down_*")", R"("re:.*\\d\\.mlp\\.down")"}) {
    CHECK(holds(excluding(all), "gate_up 1280x256 e4m3; down 256x640; head"));
  }
  CHECK(holds(excluding(R"("model.layers.2.self_attn")"),
              "o 256x256; o 256x256 e4m3; gate_up 1280x256 e4m3"));
  CHECK_ERROR(excluding(R"("re:[")"), kBad, "modules_to_not_convert[0]", "regular expression");
}

std::string shapes_excluding(const std::string& pattern) {
  return shapes(quantised(fmt::format("\"ignore\": [{}]", json_string(pattern))));
}

TEST_CASE("No exclusion makes matching backtrack") {
  std::string stars;
  for (int i = 0; i < 20; ++i) stars += "*?";
  for (const std::string& pattern :
       {std::string(R"(re:(\w+\.?)+gate$)"), std::string("re:(?!(.*)*_)(.*)*!"), stars + '!'}) {
    CHECK(shapes_excluding(pattern) == shapes(quantised("")));
  }
}

TEST_CASE("An exclusion may look ahead at one place") {
  const std::string attention = shapes_excluding("self_attn");
  REQUIRE(attention != shapes(quantised("")));
  for (const char* pattern :
       {R"(re:^(?!.*\.(?:mlp|feed_forward)\.).*$)", R"(re:(?=.*self_attn)(?![)(]))",
        R"(re:.*\.\d+\.(?!mlp|feed_forward))", R"(re:.*\b(?=self_attn\.\w+$)self)"}) {
    INFO(pattern);
    CHECK(shapes_excluding(pattern) == attention);
  }
  for (const char* pattern : {R"(re:(a)\1)", "re:.*(?<!a)b", "re:((?!a).)*", "re:(?!a)b(?!c)",
                              "re:(?!a)b|c", "re:(?i)(?!a)b", "re:(?!a", "re:a\\"}) {
    CHECK_ERROR(shapes_excluding(pattern), kBad, "ignore[0] is " + json_string(pattern), "by name");
  }
}

TEST_CASE("Layers of a quantisation that we lack are skipped, and the rest stay") {
  const Model awq = quantised(R"("quant_method": "awq", "modules_to_not_convert": ["self_attn"])");
  CHECK(shapes(awq) == "qkv 384x256; o 256x256; head 1000x256");
  REQUIRE(awq.skipped.size() == 2);
  CHECK((awq.skipped[0].name == "gate_up" && holds(awq.skipped[0].reason, "awq")));
  CHECK(holds(quantised(R"("weight_block_size": [64, 64])").skipped.at(0).reason, "64x64"));
}

TEST_CASE("The way of serving overrides what the file says") {
  CHECK(quantised("", {.dtype = bf16}).requests == plain_with("").requests);
  CHECK(layer(quantised("", {.dtype = e4m3fnuz}), "o").scaling == Scaling::block);
  const Model online = plain_with("", {.scaling = Scaling::block});
  CHECK(shapes(online) == shapes(quantised("")));
  CHECK(layer<QuantizerProblem>(online, "qkv.weight").granularity == Granularity::block_128x128);
  CHECK(layer(plain_with("", {.dtype = int8}), "o").scaling == Scaling::row);
  CHECK_ERROR(plain_with("", {.dtype = f16, .scaling = Scaling::row}), kBad, "--scaling is row");

  CHECK(layer(plain_with("", {.out_dtype = f32}), "head").d == f32);
  CHECK(layer(plain_with("", {.swiglu = true}), "gate_up").epilogue == "silu(gate) * up");
  const Model biased = plain_with("", {.bias_dtype = f32, .biases = true, .swiglu = true});
  CHECK((layer(biased, "gate_up").bias == f32 && !layer(biased, "head").bias));
  CHECK(holds(biased.warnings.at(0), "--swiglu"));
  const Model uneven = quantised("", {.tp = 2, .swiglu = true});
  CHECK(layer(uneven, "gate_up").scaling == Scaling::block_1x128);
  CHECK(holds(uneven.warnings.at(0), "halves of 320 rows"));
}

}  // namespace
}  // namespace gemmsmith::model
