// tests/python/test_precompile.py holds each family against Transformers, also with each key left
// out. A key has a default here only if that is Transformers' own.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "model/inventory.h"
#include "model/path.h"
#include "util/fail.h"

namespace gemmsmith::model {
namespace {

constexpr auto kFamilies = std::to_array<std::string_view>(
    {"deepseek_v3", "gpt2", "llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe"});

class Rules {
 public:
  explicit Rules(const JsonValue& json)
      : json_(json), config_({json}), family_(config_.word({"model_type"})) {}

  Inventory apply() && {
    check_family();
    const bool is_gpt2 = family_ == "gpt2";
    hidden_ = config_.size({is_gpt2 ? "n_embd" : "hidden_size"});
    const std::int64_t depth =
        config_.need({is_gpt2 ? "n_layer" : "num_hidden_layers"}).integer(1, kMaxBlocks);
    for (std::int64_t i = 0; i < depth; ++i) {
      block_ = fmt::format("{}.{}.", is_gpt2 ? "transformer.h" : "model.layers", i);
      if (is_gpt2) {
        add_gpt2_block();
        continue;
      }
      family_ == "deepseek_v3" ? add_latent_attention() : add_attention();
      has_experts(i) ? add_experts() : add_mlp("mlp.", config_.size({"intermediate_size"}));
    }
    inventory_.matrices.push_back(
        {.path = "lm_head", .n = config_.size({"vocab_size"}), .k = hidden_, .is_head = true});
    return std::move(inventory_);
  }

 private:
  void check_family() const {
    if (std::ranges::count(kFamilies, family_) == 0) {
      fail(Status::unsupported, "model_type is \"{:.60}\", and there are rules only for {}.",
           family_, fmt::join(kFamilies, ", "));
    }
    for (const JsonValue& x : config_.list({"architectures"}, 16)) {
      if (x.text().ends_with("ForCausalLM") || x.text() == "GPT2LMHeadModel") continue;
      fail(Status::unsupported, "there are none for {:.60}.", x.text());
    }
    if (config_.flag({"add_cross_attention"})) {
      fail(Status::unsupported, "there are none for cross-attention.");
    }
  }

  Matrix& add(const std::string& module, std::int64_t n, std::int64_t k, bool bias = false) {
    return inventory_.matrices.emplace_back(Matrix{block_ + module, n, k, bias});
  }

  void add_gpt2_block() {
    const std::int64_t inner = config_.size({"n_inner"}, product({4, hidden_}));
    add("attn.c_attn", product({3, hidden_}), hidden_, true).transposed = true;
    add("attn.c_proj", hidden_, hidden_, true).transposed = true;
    add("mlp.c_fc", inner, hidden_, true).transposed = true;
    add("mlp.c_proj", hidden_, inner, true).transposed = true;
  }

  void add_attention() {
    const auto unless = [](bool is_needed, std::int64_t usual) {
      return is_needed || usual == 0 ? std::nullopt : std::optional(usual);
    };
    const std::int64_t heads = config_.size({"num_attention_heads"});
    const std::int64_t size =
        config_.size({"head_dim"}, unless(family_ == "qwen3", hidden_ / heads));
    const std::int64_t keys =
        product({config_.size({"num_key_value_heads"}, unless(family_ != "llama", heads)), size});
    const bool bias =
        is_one_of(family_, {"llama", "qwen3", "qwen3_moe"}) && config_.flag({"attention_bias"});
    const bool qkv_bias = bias || family_ == "qwen2";
    add("self_attn.q_proj", product({heads, size}), hidden_, qkv_bias);
    add("self_attn.k_proj", keys, hidden_, qkv_bias).head_size = size;
    add("self_attn.v_proj", keys, hidden_, qkv_bias);
    add("self_attn.o_proj", hidden_, product({heads, size}), bias);
  }

  void add_latent_attention() {
    const std::int64_t heads = config_.size({"num_attention_heads"});
    const std::int64_t kv_rank = config_.size({"kv_lora_rank"}), v = config_.size({"v_head_dim"});
    const std::int64_t rope = config_.size({"qk_rope_head_dim"});
    const std::int64_t nope = config_.size({"qk_nope_head_dim"}), q = product({heads, nope + rope});
    const bool bias = config_.flag({"attention_bias"});
    // A null says that queries are not compressed.
    if (!config_.find({"q_lora_rank"}) && std::ranges::count(json_.keys(), "q_lora_rank") > 0) {
      add("self_attn.q_proj", q, hidden_);
    } else {
      add("self_attn.q_a_proj", config_.size({"q_lora_rank"}), hidden_, bias);
      add("self_attn.q_b_proj", q, config_.size({"q_lora_rank"}));
    }
    add("self_attn.kv_a_proj_with_mqa", kv_rank + rope, hidden_, bias);
    add("self_attn.kv_b_proj", product({heads, nope + v}), kv_rank);
    add("self_attn.o_proj", hidden_, product({heads, v}), bias);
  }

  void add_mlp(const std::string& parent, std::int64_t width) {
    const bool bias = family_ == "llama" && config_.flag({"mlp_bias"});
    add(parent + "gate_proj", width, hidden_, bias);
    add(parent + "up_proj", width, hidden_, bias);
    add(parent + "down_proj", hidden_, width, bias);
  }

  [[nodiscard]] bool has_experts(std::int64_t block) const {
    if (family_ == "deepseek_v3") {
      return block >= config_.need({"first_k_dense_replace"}).integer(0, kMaxBlocks);
    }
    if (family_ != "qwen3_moe") return family_ == "mixtral";
    for (const JsonValue& x : config_.list({"mlp_only_layers"}, kMaxBlocks)) {
      if (x.integer(0, kMaxSize) == block) return false;
    }
    return (block + 1) % config_.size({"decoder_sparse_step"}, 1) == 0;
  }

  void add_experts() {
    const bool is_mixtral = family_ == "mixtral";
    const std::int64_t count = family_ == "deepseek_v3"
                                   ? config_.size({"n_routed_experts"})
                                   : config_.size({"num_local_experts", "num_experts"});
    const std::int64_t width =
        config_.size({is_mixtral ? "intermediate_size" : "moe_intermediate_size"});
    // Checkpoints hold each expert's matrices apart.
    const std::string first = block_ + (is_mixtral ? "block_sparse_moe" : "mlp") + ".experts.0.";
    const auto add_stack = [&](const char* name, std::int64_t n, std::int64_t k, Names parts) {
      Matrix& x = add(fmt::format("mlp.experts.{}", name), n, k);
      x.experts = count;
      for (const char* part : parts) x.aliases.push_back(first + part);
    };
    add("mlp.gate", count, hidden_);
    add_stack("gate_up_proj", product({2, width}), hidden_,
              {is_mixtral ? "w1" : "gate_proj", is_mixtral ? "w3" : "up_proj"});
    add_stack("down_proj", hidden_, width, {is_mixtral ? "w2" : "down_proj"});
    if (family_ != "deepseek_v3") return;
    const std::int64_t shared = config_.need({"n_shared_experts"}).integer(0, kMaxSize);
    if (shared > 0) add_mlp("mlp.shared_experts.", product({shared, width}));
  }

  const JsonValue& json_;
  Config config_;
  std::string family_, block_;
  std::int64_t hidden_ = 0;
  Inventory inventory_{"the rules for its config.json"};
};

}  // namespace

Inventory apply_rules(const JsonValue& config) { return Rules(config).apply(); }

}  // namespace gemmsmith::model
