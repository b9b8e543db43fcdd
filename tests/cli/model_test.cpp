#include "model/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>

#include "program.h"
#include "util/json.h"

namespace gemmsmith::model {
namespace {

using cli::holds;
using nlohmann::json;

constexpr Status kBad = Status::invalid_argument;

const json kPlain =
    json::parse(R"({"model_type": "llama", "hidden_size": 256, "num_attention_heads": 8,
  "num_key_value_heads": 4, "head_dim": 64, "intermediate_size": 768, "vocab_size": 1000,
  "num_hidden_layers": 3, "hidden_act": "silu", "torch_dtype": "bfloat16"})");
const std::string kExperts = R"("model_type": "qwen3_moe", "num_experts": 8,
  "num_experts_per_tok": 2, "moe_intermediate_size": 384)";
const json kBlocks = json::parse(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");

Model derive_text(const std::string& text, const Serving& serving = {}, const Headers& headers = {},
                  const std::string& modelopt = "") {
  const test::ScopedVariable no_python("GEMMSMITH_PYTHON", std::nullopt);
  const test::ScratchDirectory folder;
  const Files files(folder.path());
  test::write_text(files.config, text);
  if (!modelopt.empty()) test::write_text(files.modelopt, modelopt);
  return derive(files, {headers}, serving);
}

// A null removes a key.
Model plain_with(const std::string& patch, const Serving& serving = {},
                 const Headers& headers = {}) {
  json config = kPlain;
  config.merge_patch(json::parse('{' + patch + '}'));
  return derive_text(config.dump(), serving, headers);
}

// On two ranks, which ask only for joined layers.
Model quantised(const std::string& patch, const Serving& serving = {.tp = 2}) {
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

bool covers(const Model& model, double share) {
  return std::abs(std::reduce(model.shares.begin(), model.shares.end()) - share) < 1e-9;
}

TEST_CASE("One rank gets each layer joined, as servers have it, and as it is stored") {
  const Model model = plain_with("", {.max_tokens = 99});
  CHECK(shapes(model) ==
        "qkv, head 1024x256; q 512x256; k, v 256x256; o 256x512; gate_up 1536x256; gate, up "
        "768x256; down 256x768; head 1000x256");
  CHECK(layer(model, "o") == validate({.m = up_to(99), .n = 256, .k = 512}));
  CHECK(model.requests.front().options == Options{.static_weights = true});
  CHECK(model.warnings.empty());
  CHECK(covers(model, 1));

  const std::string odd =
      R"({"limit": [-Infinity, Infinity, NaN], "a": "\"NaN\\", "vocab_size": 1,)" +
      kPlain.dump().substr(1);
  CHECK(derive_text(odd).requests == plain_with("").requests);
}

TEST_CASE("Ranks divide heads and widths, and copy the few KV heads") {
  CHECK(shapes(plain_with("", {.tp = 2})) ==
        "qkv, head 512x256; o 256x256; gate_up 768x256; down 256x384");
  CHECK(shapes(plain_with("", {.tp = 8})).starts_with("qkv, gate_up 192x256; o 256x64;"));
  // One rank adds the bias of a layer whose results are summed.
  CHECK(holds(shapes(plain_with(R"("attention_bias": true)", {.tp = 2})),
              "qkv 512x256+bias; o 256x256; o 256x256+bias;"));
  CHECK_ERROR(plain_with("", {.tp = 16}), kBad, "8 heads", "16 ranks", "--tp");
  CHECK_ERROR(plain_with(R"("num_key_value_heads": 3)", {.tp = 2}), kBad, "3 KV heads");
  CHECK_ERROR(plain_with(R"("intermediate_size": 7)", {.tp = 2}), kBad, "gate_up is 14 x 256");
  CHECK_ERROR(plain_with("", {.tp = 0}), kBad, "--tp is 0");
  CHECK_ERROR(plain_with("", {.ep = 2}), kBad, "no experts");
}

TEST_CASE("Experts are divided by --ep before --tp") {
  const Model model = plain_with(kExperts, {.max_tokens = 10});
  CHECK(holds(shapes(model), "router 8x256; experts.gate_up 8*768x256; experts.down 8*256x384"));
  CHECK(layer(model, "experts.down").m == up_to(20));
  CHECK(holds(shapes(plain_with(kExperts, {.tp = 4})), "router 8x256; experts.gate_up 8*192x256"));
  CHECK(holds(shapes(plain_with(kExperts, {.tp = 4, .ep = 2})), "experts.gate_up 4*384x256"));
  const Model wide =
      plain_with(kExperts, {.ep = 4, .max_tokens = 10, .gather = true, .scatter = true});
  const Problem first = layer(wide, "experts.gate_up"), second = layer(wide, "experts.down");
  CHECK((first.batch == 2 && first.n == 768 && first.m == up_to(80)));
  CHECK(shapes(wide).ends_with("head 1000x256"));
  CHECK((first.gather && !first.scatter && !second.gather && second.scatter));
  CHECK_ERROR(plain_with(kExperts, {.ep = 3}), kBad, "8 experts", "--ep");
  CHECK_ERROR(plain_with(kExperts, {.tp = 2, .ep = 3}), kBad, "multiple");
}

TEST_CASE("Each rank has the latent vectors of attention whole") {
  const std::string keys =
      R"("model_type": "deepseek_v3", "kv_lora_rank": 48, "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 8, "v_head_dim": 20, "n_routed_experts": 4, "n_shared_experts": 2,
    "num_experts_per_tok": 2, "moe_intermediate_size": 96, "first_k_dense_replace": 1,
    "q_lora_rank": 72)";
  CHECK(shapes(plain_with(keys, {.tp = 2})) ==
        "qkv_a 128x256; q_b 128x72; kv_b 176x48; o 256x80; gate_up 768x256; down 256x384; router "
        "4x256; experts.gate_up 4*96x256; experts.down 4*256x48; shared_experts.gate_up 192x256; "
        "shared_experts.down 256x96; head 512x256");
}

Header header(std::vector<std::int64_t> shape, Type type = bf16) {
  const std::int64_t elements = std::reduce(shape.begin(), shape.end(), 1L, std::multiplies());
  return {type, std::move(shape), elements * size_of(type)};
}

TEST_CASE("A model that nothing knows is refused, with each reason and the remedies") {
  const std::string unknown = R"("model_type": "unheard_of")";
  CHECK_ERROR(plain_with(unknown), kBad, "GEMMSMITH_PYTHON", "Its checkpoint: there is none",
              "\"unheard_of\", and there are rules only for", "record a manifest");
  CHECK_ERROR(plain_with(R"("architectures": ["LlamaForTokenClassification"])"), kBad,
              "none for LlamaForTokenClassification");
  const Headers wordy{{std::string(513, '.'), header({2, 2})}};
  CHECK_ERROR(plain_with(unknown, {}, wordy), kBad, "limit of 512 characters");
  const Headers square{{"h.0.mlp.experts.up_proj", header({4, 256, 256})}};
  CHECK_ERROR(plain_with(unknown, {}, square), kBad, "which side of h.0.mlp.experts.up_proj is K");
}

TEST_CASE("A checkpoint's tensors tell the layers of any model") {
  Headers tensors{{"embed_tokens.weight", header({1000, 256})},
                  {"h.0.mixer.odd.weight", header({96, 256})},
                  {"h.0.mixer.odd.bias", header({96})},
                  {"h.0.mixer.table", header({96, 4})},
                  {"h.0.mixer.mystery", header({2, 8, 8})},
                  {"h.0.mlp.w1.qweight", header({32, 100}, int32)},
                  {"tower.0.mlp.fc1.weight", header({40, 8})}};
  for (const char* expert : {"0", "1", "2"}) {
    tensors[fmt::format("h.0.mlp.experts.{}.down_proj.weight", expert)] = header({256, 64});
  }
  const Model model =
      plain_with(R"("model_type": "x", "moe_k": 2)", {.tp = 2, .max_tokens = 5}, tensors);
  CHECK(shapes(model) ==
        "odd 96x256+bias; odd 48x256+bias; odd 96x128; odd 96x128+bias; experts.down 3*256x32; "
        "tower.fc1 40x8; tower.fc1 20x8; head 512x256");
  CHECK((layer(model, "experts").m == up_to(10) && layer(model, "tower").m == up_to(80)));
  CHECK(holds(model.warnings.at(0), "how ranks share odd."));
  REQUIRE(model.skipped.size() == 2);
  CHECK((model.skipped[0].name == "h.mystery" && holds(model.skipped[1].reason, "packed")));
  const double served = 96 * 256 + 3 * 256 * 64 + 40 * 8 + 1000 * 256;
  CHECK(covers(model, served / (served + 128 + 8 * 3200)));
}

TEST_CASE("The inputs of linear attention are joined too") {
  const Headers tensors{{"h.0.linear_attn.in_proj_qkv.weight", header({96, 32})},
                        {"h.0.linear_attn.in_proj_z.weight", header({16, 32})}};
  CHECK(shapes(plain_with("", {}, tensors)) ==
        "linear_attn.in_qkvz 112x32; linear_attn.in_proj_qkv 96x32; linear_attn.in_proj_z 16x32");
}

TEST_CASE("A tensor's own type overrules the description of the quantisation") {
  const Headers tensors{{"h.0.mlp.down_proj.weight", header({256, 64}, e4m3)},
                        {"h.0.attn.o_proj.weight", header({256, 32})}};
  const std::string fp8 = R"("quantization_config": {"quant_method": "fp8"})";
  CHECK(shapes(plain_with(fp8, {}, tensors)) == "o 256x32; down 256x64 e4m3");
  CHECK(holds(plain_with("", {}, tensors).skipped.at(0).reason, "no file describes"));
}

TEST_CASE("A key that is missing or wrong is named") {
  for (const char* key : {"hidden_size", "num_attention_heads", "intermediate_size", "vocab_size",
                          "num_hidden_layers"}) {
    CHECK_ERROR(plain_with(fmt::format("\"{}\": null", key)), kBad, "config.json lacks the key",
                key);
    for (const char* value : {"0", "-4", "2.5", "\"256\"", "[256]", "1e12"}) {
      CHECK_ERROR(plain_with(fmt::format("\"{}\": {}", key, value)), kBad, key, "whole number");
    }
  }
  CHECK_ERROR(plain_with(R"("model_type": "mixtral", "num_local_experts": 8)"), kBad,
              "num_experts_per_tok");
  CHECK_ERROR(plain_with(R"("model_type": "qwen3", "head_dim": null)"), kBad, "head_dim");
  CHECK_ERROR(plain_with(R"("head_dim": 1e9)"), kBad, "past the limit");
  CHECK_ERROR(plain_with(R"("torch_dtype": "float64")"), kBad, "torch_dtype is \"float64\"");
  CHECK(holds(plain_with(R"("torch_dtype": null)").warnings.at(0), "torch_dtype"));
  const Headers typed{{"a.weight", header({2, 2}, f32)}, {"b.weight", header({8, 8}, f16)}};
  CHECK(layer(plain_with(R"("torch_dtype": null)", {}, typed), "a").a == f16);
  CHECK_ERROR(derive_text(R"({"model_type": "llama", "hidden_size": Infinity})"), kBad,
              "hidden_size is \"Infinity\"");
  CHECK_ERROR(derive(Files(test::ScratchDirectory().path()), {}, {}), kBad, "cannot read",
              "config.json");
}

TEST_CASE("Quantised layers get their scaling, and the quantisers of their inputs") {
  const Model model = quantised("", {.tp = 2, .max_tokens = 9, .transposed_scale_a = true});
  CHECK(shapes(model) ==
        "qkv 512x256 e4m3; o 256x256 e4m3; gate_up 768x256 e4m3; down 256x384 e4m3; head 512x256");
  CHECK(layer(model, "down") == validate({.m = up_to(9),
                                          .n = 256,
                                          .k = 384,
                                          .a = e4m3,
                                          .scaling = Scaling::block,
                                          .scale_a_layout = {true}}));
  CHECK(layer<QuantizerProblem>(model, "down") ==
        QuantizerProblem{.m = up_to(9),
                         .k = 384,
                         .granularity = Granularity::block_1x128,
                         .scale_layout = {true}});
  CHECK(model.requests.size() == 7);
  CHECK(layer<QuantizerProblem>(quantised(R"("scale_fmt": "ue8m0")"), "down").power_of_two);

  const Model fixed = quantised(R"("weight_block_size": null, "activation_scheme": "static")");
  CHECK(layer(fixed, "o").scaling == Scaling::tensor);
  CHECK(layer<QuantizerProblem>(fixed, "down").given_scale);
  CHECK(layer(quantised(R"("quant_method": "fbgemm_fp8")"), "o").scaling == Scaling::row);
}

TEST_CASE("Ranks never cut a checkpoint's blocks of scales unnoticed") {
  CHECK_ERROR(quantised("", {.tp = 4}), kBad, "--tp is 4", "down with a K of 192");
  const std::string experts = kExperts + ", \"quantization_config\": " + kBlocks.dump();
  CHECK_ERROR(plain_with(experts, {.tp = 2}), kBad, "experts.down", "--ep");
  const Model model = plain_with(experts, {.tp = 4, .ep = 4});
  CHECK(layer(model, "experts.gate_up").scaling == Scaling::block);
  CHECK(layer(model, "qkv").scaling == Scaling::block_1x128);
  CHECK(holds(model.warnings.at(0), "parts of qkv"));
}

TEST_CASE("A group of compressed-tensors covers its targets, names before classes") {
  const auto group = [](const char* target, const char* type) {
    return fmt::format(R"({{"targets": ["{}"],
      "weights": {{"num_bits": 8, "type": "{}", "strategy": "channel"}},
      "input_activations": {{"num_bits": 8, "strategy": "token", "dynamic": true}}}})",
                       target, type);
  };
  const auto with = [](const std::string& groups) {
    return quantised(R"("quant_method": "compressed-tensors", "config_groups": {)" + groups + '}');
  };
  const std::string attention = "\"b\": " + group("re:.*self_attn.*", "int");
  CHECK(shapes(with(attention)) ==
        "qkv 512x256 int8; o 256x256 int8; gate_up 768x256; down 256x384; head 512x256");
  const Model both = with("\"a\": " + group("Linear", "float") + ',' + attention);
  CHECK(shapes(both).ends_with(
      "o 256x256 int8; gate_up 768x256 e4m3; down 256x384 e4m3; head 512x256"));
  CHECK((layer(both, "o").scaling == Scaling::row && layer(both, "o").d == bf16));
  CHECK(shapes(with("\"a\": " + group("lm_head", "float"))).ends_with("head 512x256 e4m3"));
}

TEST_CASE("ModelOpt's own file is read") {
  const auto with = [](const std::string& keys) {
    return derive_text(kPlain.dump(), {.tp = 2}, {}, "{\"quantization\": {" + keys + "}}");
  };
  const Model fp8 = with(R"("quant_algo": "FP8", "exclude_modules": ["*self_attn*"])");
  CHECK(holds(shapes(fp8), "o 256x256; gate_up 768x256 e4m3"));
  CHECK(layer<QuantizerProblem>(fp8, "down").given_scale);
  CHECK(shapes(with(R"("kv_cache_quant_algo": "FP8")")) == shapes(plain_with("", {.tp = 2})));

  const Model online = derive_text(kPlain.dump(), {.dtype = int8}, {}, R"({"quantization": {}})");
  CHECK(layer(online, "o").a == int8);

  const Model mixed = with(R"("quant_algo": "MIXED_PRECISION", "quantized_layers": {
    "model.layers.1.mlp.down_proj": {"quant_algo": "FP8"}, "lm_head": {"quant_algo": "NVFP4"}})");
  CHECK(holds(shapes(mixed), "down 256x384; down 256x384 e4m3"));
  CHECK(layer(mixed, "head").packing == Packing{Code::e2m1, 16, ScaleType::e4m3});
  CHECK(mixed.skipped.empty());
}

TEST_CASE("Exclusions match whole names, in some blocks or in all") {
  const auto excluding = [](std::string_view list) {
    return shapes(quantised(fmt::format("\"modules_to_not_convert\": [{}]", list)));
  };
  CHECK(excluding(R"("lm_head", "model.layers.0.mlp.gate", "proj", "layers.3")") ==
        shapes(quantised("")));
  for (const char* all : {R"("down_proj")", R"("*.down_*")", R"("re:.*\\d\\.mlp\\.down")"}) {
    CHECK(holds(excluding(all), "gate_up 768x256 e4m3; down 256x384; head"));
  }
  CHECK(excluding(R"("model.layers.2.self_attn")") ==
        "qkv 512x256 e4m3; o 256x256 e4m3; gate_up 768x256 e4m3; down 256x384 e4m3; qkv, head "
        "512x256; o 256x256");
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
  const Model awq =
      quantised(R"("quant_method": "awq", "bits": 3, "modules_to_not_convert": ["self_attn"])");
  CHECK(shapes(awq) == "qkv, head 512x256; o 256x256");
  const double served = 3 * 1536 * 256 + 1000 * 256;
  CHECK(covers(awq, served / (served + 3 * 3 * 768 * 256)));
  REQUIRE(awq.skipped.size() == 2);
  CHECK((awq.skipped[0].name == "gate_up" && holds(awq.skipped[0].reason, "awq")));
  CHECK(holds(quantised(R"("weight_block_size": [64, 64])").skipped.at(0).reason, "64x64"));
  const Model fp4 =
      plain_with(kExperts + R"(, "expert_dtype": "fp4", "quantization_config": )" + kBlocks.dump());
  CHECK((fp4.skipped.at(0).name == "experts.gate_up" && layer(fp4, "o").a == e4m3));
}

TEST_CASE("Layers of 4 bits are packed, in groups that a rank's share may shorten") {
  const std::string gptq = R"("quant_method": "gptq", "bits": 4, "group_size": 128, "sym": true)";
  const Problem whole = layer(quantised(gptq), "down");
  CHECK((whole.a == bf16 && whole.packing == Packing{Code::int4, 128, ScaleType::f16}));
  CHECK(!layer(quantised(gptq), "head").packing);
  CHECK(layer(quantised(gptq, {.tp = 4}), "down").packing->group == 64);
  CHECK(layer(quantised(gptq, {.tp = 4}), "gate_up").packing->group == 128);
  CHECK(layer(quantised(gptq + R"(, "sym": false)"), "o").packing->zero_points);
  CHECK(holds(quantised(gptq + R"(, "desc_act": true)").skipped.at(0).reason, "desc_act"));
}

TEST_CASE("The way of serving overrides what the file says") {
  CHECK(quantised("", {.dtype = bf16}).requests == plain_with("").requests);
  CHECK(layer(quantised("", {.dtype = e4m3fnuz}), "o").scaling == Scaling::block);
  const Model online = plain_with("", {.scaling = Scaling::block});
  CHECK(shapes(online) == shapes(quantised("", {})));
  CHECK(layer<QuantizerProblem>(online, "qkv.weight").granularity == Granularity::block_128x128);
  CHECK(layer(plain_with("", {.dtype = int8}), "o").scaling == Scaling::row);
  CHECK_ERROR(plain_with("", {.dtype = f16, .scaling = Scaling::row}), kBad, "--scaling is row");

  CHECK(layer(plain_with("", {.out_dtype = f32}), "down").d == f32);
  CHECK(layer(plain_with("", {.swiglu = true}), "gate_up").epilogue == "silu(gate) * up");
  const Model biased = plain_with("", {.bias_dtype = f32, .biases = true, .swiglu = true});
  CHECK((layer(biased, "gate_up").bias == f32 && !layer(biased, "head").bias));
  CHECK(holds(biased.warnings.at(0), "--swiglu"));
  const Model uneven = plain_with("", {.tp = 4, .scaling = Scaling::block, .swiglu = true});
  CHECK(layer(uneven, "gate_up").scaling == Scaling::block_1x128);
  CHECK(holds(uneven.warnings.at(0), "parts of gate_up"));
}

}  // namespace
}  // namespace gemmsmith::model
