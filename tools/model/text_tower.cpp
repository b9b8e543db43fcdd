#include <algorithm>
#include <iterator>
#include <utility>

#include "model/layers.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::model {
namespace {

constexpr Names kHeads{"num_attention_heads", "n_head", "n_heads"};
constexpr Names kExperts{"num_local_experts", "num_experts", "n_routed_experts"};
constexpr std::size_t kMaxBlocks = 4096;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::vector<std::string> within(std::string_view parent, Names modules) {
  std::vector<std::string> paths;
  for (const char* module : modules) paths.push_back(fmt::format("{}.{}", parent, module));
  return paths;
}

class TextTower {
 public:
  TextTower(const Config& config, Parallelism ranks)
      : config_(config),
        ranks_(ranks),
        family_(config.word({"model_type"})),
        hidden_(config.size({"hidden_size", "n_embd", "d_model"})),
        like_gpt2_(config.find({"n_embd"}) && !config.find({"intermediate_size"})),
        all_biased_(like_gpt2_ || config.flag({"use_bias", "enable_bias"}) ||
                    is_one_of(family_, {"gpt_neox", "gpt_oss", "opt", "phi"})) {}

  Tower derive() && {
    tower_.blocks = {"model.layers", "model.language_model.layers", "language_model.model.layers",
                     "transformer.h"};
    tower_.depth = config_.find({"num_hidden_layers", "n_layer", "n_layers"});
    tower_.activation = config_.word({"hidden_activation", "hidden_act", "activation_function"});
    if (config_.find({"kv_lora_rank"})) {
      add_latent_attention();
    } else {
      add_attention();
    }
    if (config_.count(kExperts) > 0) {
      add_experts();
    } else {
      add_dense_mlp();
    }
    // Servers pad the vocabulary of a head that ranks share, and no other.
    const std::int64_t words = config_.size({"vocab_size"});
    constexpr std::int64_t kPadding = 64;
    add({"head", ranks_.tp > 1 ? ceil_div(round_up(words, kPadding), ranks_.tp) : words, hidden_,
         Linear::exact, is_one_of(family_, {"gptj", "phi"})});
    warn_of_other_mixers();
    return std::move(tower_);
  }

 private:
  void add(Linear layer) { tower_.layers.push_back(std::move(layer)); }

  /// One rank's part of `total`, which `key` gave.
  static std::int64_t part(std::int64_t total, std::int64_t ranks, const JsonValue& key,
                           std::string_view flag = "--tp") {
    if (total % ranks != 0) {
      key.reject(fmt::format("{} ranks cannot share it evenly. Change {}.", ranks, flag));
    }
    return total / ranks;
  }
  [[nodiscard]] std::int64_t part(Names key, std::int64_t ranks) const {
    return part(config_.size(key), ranks, config_.need(key));
  }

  [[nodiscard]] std::int64_t head_size() const {
    if (config_.find({"head_dim"})) return config_.size({"head_dim"});
    if (hidden_ % config_.size(kHeads) != 0) {
      config_.need(kHeads).reject(fmt::format(
          "It does not divide the hidden size, {}. Add the key \"head_dim\".", hidden_));
    }
    return hidden_ / config_.size(kHeads);
  }

  // Where there are fewer than ranks, each rank has a copy of one.
  [[nodiscard]] std::int64_t key_value_heads() const {
    const Names kKey{"num_key_value_heads", "num_kv_heads", "n_kv_heads"};
    if (config_.flag({"multi_query"}) && !config_.flag({"new_decoder_architecture"})) return 1;
    if (!config_.find(kKey)) return part(kHeads, ranks_.tp);
    return ranks_.tp % config_.size(kKey) == 0 ? 1 : part(kKey, ranks_.tp);
  }

  void add_attention() {
    const std::int64_t heads = part(kHeads, ranks_.tp), size = head_size();
    const bool bias = (all_biased_ && family_ != "gptj") || config_.flag({"attention_bias"});
    const bool gated = config_.flag({"attn_output_gate"}) || family_ == "qwen3_next";
    // Qwen2 has a bias here, and mostly no key that says so. GLM has one here alone.
    const bool qkv_bias = config_.find({"qkv_bias"}) ? config_.flag({"qkv_bias"})
                                                     : bias || family_.starts_with("qwen2");
    add({"qkv", product({(gated ? 2 : 1) * heads + 2 * key_value_heads(), size}), hidden_,
         Linear::plain, qkv_bias,
         like_gpt2_ ? within("attn", {"c_attn"})
                    : within("self_attn", {"q_proj", "k_proj", "v_proj", "qkv_proj"})});
    add({"o",
         hidden_,
         product({heads, size}),
         Linear::summed,
         bias && !family_.starts_with("glm"),
         {like_gpt2_ ? "attn.c_proj" : "self_attn.o_proj"}});
  }

  // Each rank computes the latent vectors whole, and expands them for its own heads.
  void add_latent_attention() {
    const std::int64_t heads = part(kHeads, ranks_.tp), q_rank = config_.count({"q_lora_rank"});
    const std::int64_t kv_rank = config_.size({"kv_lora_rank"}), v = config_.size({"v_head_dim"});
    const std::int64_t rope = config_.size({"qk_rope_head_dim"});
    const std::int64_t nope = config_.size({"qk_nope_head_dim"});
    const std::int64_t q = product({heads, nope + rope});
    const bool bias = config_.flag({"attention_bias"});
    add({q_rank > 0 ? "qkv_a" : "kv_a", q_rank + kv_rank + rope, hidden_, Linear::plain, bias,
         within("self_attn", {"q_a_proj", "kv_a_proj_with_mqa"})});
    add({q_rank > 0 ? "q_b" : "q", q, q_rank > 0 ? q_rank : hidden_, Linear::plain, false,
         within("self_attn", {"q_b_proj", "q_proj"})});
    add({"kv_b",
         product({heads, nope + v}),
         kv_rank,
         Linear::plain,
         false,
         {"self_attn.kv_b_proj"}});
    add({"o", hidden_, product({heads, v}), Linear::summed, bias, {"self_attn.o_proj"}});
  }

  // No key says whether an MLP has a gate. Nothing if the others do not settle it either.
  [[nodiscard]] std::optional<bool> has_gate() const {
    const std::string& act = tower_.activation;
    if (is_one_of(act, {"silu", "swish", "swiglu", "geglu"}) || family_.starts_with("gemma"))
      return true;
    if (like_gpt2_ ||
        is_one_of(family_, {"falcon", "gpt_neox", "nemotron", "opt", "phi", "starcoder2"}))
      return false;
    return act.empty() ? std::optional(true) : std::nullopt;
  }

  /// `like` has what its two layers share: a prefix for their names, and their parents as modules.
  void add_mlp(const Linear& like, std::int64_t width) {
    const auto layer = [&](const char* name, std::int64_t n, std::int64_t k, Linear::Kind kind,
                           Names modules) {
      Linear x{like.name + name,
               n,
               k,
               kind,
               all_biased_ || config_.flag({"mlp_bias"}),
               {},
               like.experts,
               like.rows_per_token};
      for (const std::string& parent : like.modules) {
        std::ranges::move(within(parent, modules), std::back_inserter(x.modules));
      }
      add(std::move(x));
    };
    const std::optional<bool> gate = has_gate();
    if (gate != false) {
      layer("gate_up", 2 * width, hidden_, Linear::gated,
            {"gate_proj", "up_proj", "gate_up_proj", "w1", "w3"});
    }
    if (gate != true) layer("up", width, hidden_, Linear::plain, {"up_proj", "c_fc", "fc1"});
    layer("down", hidden_, width, Linear::summed, {"down_proj", "c_proj", "fc2", "w2"});
    if (gate) return;
    tower_.warnings.push_back(fmt::format(
        "nothing says whether the {}MLP has a gate, so both forms are compiled.", like.name));
  }

  void add_dense_mlp() {
    const Names kWidth{"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"};
    const Linear like{.name = "", .modules = {"mlp", "feed_forward"}};
    if (config_.find({"intermediate_size_mlp"})) {
      add_mlp(like, part({"intermediate_size_mlp"}, ranks_.tp));
    } else if (like_gpt2_ && !config_.find(kWidth)) {
      add_mlp(like, part(4 * hidden_, ranks_.tp, config_.need({"n_embd"})));
    } else {
      add_mlp(like, part(kWidth, ranks_.tp));
    }
  }

  [[nodiscard]] bool has_dense_blocks() const {
    const std::optional<JsonValue> listed = config_.find({"mlp_only_layers"});
    const std::optional<JsonValue> step =
        config_.find({"decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step"});
    const auto is_zero = [](const JsonValue& x) { return x.real() == 0; };
    return config_.count({"first_k_dense_replace", "num_dense_layers"}) > 0 ||
           (listed && !listed->items(kMaxBlocks).empty()) ||
           (step && (step->is_list() ? std::ranges::any_of(step->items(kMaxBlocks), is_zero)
                                     : step->real() > 1));
  }

  // The ranks of --tp form --ep groups. Each group has some of the experts, and divides their
  // width.
  void add_experts() {
    const Names kWidth{"moe_intermediate_size", "intermediate_size"};
    const std::int64_t experts = config_.size(kExperts);
    const std::int64_t picks =
        config_.size({"num_experts_per_tok", "experts_per_token", "moe_topk"});
    if (has_dense_blocks()) add_dense_mlp();
    add({"router", experts, hidden_, Linear::exact, all_biased_});
    // With more groups than --tp, several copies of the model send their tokens here.
    const std::int64_t senders = ceil_div(ranks_.ep, ranks_.tp);
    add_mlp({.name = "experts.",
             .modules = {"mlp.experts.0", "block_sparse_moe.experts.0", "feed_forward.experts.0"},
             .experts = part(experts, ranks_.ep, config_.need(kExperts), "--ep"),
             .rows_per_token = product({picks, senders})},
            part(kWidth, ceil_div(ranks_.tp, ranks_.ep)));

    const Names kSharedWidth{"shared_expert_intermediate_size", "shared_intermediate_size"};
    const Linear shared{
        .name = "shared.",
        .modules = {"mlp.shared_experts", "mlp.shared_expert", "feed_forward.shared_expert"}};
    const std::int64_t count = family_.starts_with("llama4")
                                   ? 1
                                   : config_.count({"n_shared_experts", "num_shared_experts"});
    if (config_.count(kSharedWidth) > 0) {
      add_mlp(shared, part(kSharedWidth, ranks_.tp));
    } else if (count > 0) {
      add_mlp(shared,
              part(product({count, config_.size(kWidth)}), ranks_.tp, config_.need(kWidth)));
    }
    if (config_.count({"shared_expert_intermediate_size"}) > 0)
      add({"shared.router", 1, hidden_, Linear::exact});
  }

  void warn_of_other_mixers() {
    const Names kKeys{"mamba_d_state", "ssm_state_size", "linear_key_head_dim", "index_head_dim"};
    if (const std::optional<JsonValue> key = config_.find(kKeys)) {
      tower_.warnings.push_back(fmt::format(
          "{} belongs to a kind of layer that is not derived. Record a manifest for those.",
          key->place()));
    }
  }

  const Config& config_;
  Parallelism ranks_;
  std::string family_;
  std::int64_t hidden_;
  bool like_gpt2_, all_biased_;
  Tower tower_;
};

}  // namespace

Tower text_tower(const Config& config, Parallelism ranks) {
  return TextTower(config, ranks).derive();
}

}  // namespace gemmsmith::model
