#include "model/layers.h"
#include "util/math.h"

namespace gemmsmith::model {
namespace {

struct Widths {
  std::int64_t hidden = 0, heads = 0, mlp = 0;
  bool gated = false, biased = true;
};

// A tower whose heads or MLP the ranks cannot share is held whole by each.
void add_blocks(Tower& tower, const Widths& w, std::int64_t tp, std::int64_t rows_per_token) {
  const std::int64_t ranks = w.heads % tp == 0 && w.hidden % tp == 0 && w.mlp % tp == 0 ? tp : 1;
  const Linear::Kind summed = ranks > 1 ? Linear::summed : Linear::plain;
  const std::int64_t inner = w.hidden / ranks, mlp = w.mlp / ranks;
  tower.layers = {{"vision.qkv",
                   3 * inner,
                   w.hidden,
                   Linear::plain,
                   w.biased,
                   {"attn.qkv", "self_attn.q_proj", "attention.q_proj"}},
                  {"vision.o",
                   w.hidden,
                   inner,
                   summed,
                   w.biased,
                   {"attn.proj", "self_attn.out_proj", "attention.o_proj"}},
                  {w.gated ? "vision.gate_up" : "vision.up",
                   w.gated ? 2 * mlp : mlp,
                   w.hidden,
                   w.gated ? Linear::gated : Linear::plain,
                   w.biased,
                   {"mlp.fc1", "mlp.linear_fc1", "mlp.gate_proj", "feed_forward.gate_proj"}},
                  {"vision.down",
                   w.hidden,
                   mlp,
                   summed,
                   w.biased,
                   {"mlp.fc2", "mlp.linear_fc2", "mlp.down_proj", "feed_forward.down_proj"}}};
  for (Linear& layer : tower.layers) layer.rows_per_token = rows_per_token;
}

// Qwen's towers take patches that are ready cut, and merge a square of them into one token.
void add_qwen(Tower& tower, const Config& config, const Config& text, std::int64_t tp,
              std::int64_t max_tokens) {
  // Transformers leaves out of the file each value that equals its class's own.
  const bool first = config.word({"model_type"}) == "qwen2_vl" ||
                     text.word({"model_type"}).starts_with("qwen2_vl");
  const bool second = text.word({"model_type"}).starts_with("qwen2_5_vl");
  const auto size = [&](Names key, std::int64_t usual) {
    return config.size(key, first || second ? std::optional(usual) : std::nullopt);
  };
  const std::int64_t hidden = first ? size({"embed_dim"}, 1280) : config.size({"hidden_size"});
  const std::int64_t side = size({"patch_size", "spatial_patch_size"}, 14);
  const std::int64_t merge = size({"spatial_merge_size"}, 2), merged = product({merge, merge});
  add_blocks(tower,
             {.hidden = hidden,
              .heads = size({"num_heads"}, 16),
              .mlp = first ? product({hidden, size({"mlp_ratio"}, 4)})
                           : config.size({"intermediate_size"}),
              .gated = second || tower.activation == "silu"},
             tp, merged);

  const std::int64_t wide = product({hidden, merged}), ranks = wide % tp == 0 ? tp : 1;
  const std::int64_t out = first ? config.size({"hidden_size"}) : config.size({"out_hidden_size"});
  tower.layers.push_back({"vision.merger_up",
                          wide / ranks,
                          wide,
                          Linear::plain,
                          true,
                          {"/visual.merger.mlp.0", "/model.visual.merger.linear_fc1"}});
  tower.layers.push_back({"vision.merger_down",
                          out,
                          wide / ranks,
                          ranks > 1 ? Linear::summed : Linear::plain,
                          true,
                          {"/visual.merger.mlp.2", "/model.visual.merger.linear_fc2"}});
  const std::vector<std::int64_t> patch{size({"temporal_patch_size"}, 2), side, side};
  tower.patches = {.batch = up_to(product({max_tokens, merged})),
                   .in_channels = size({"in_channels", "in_chans"}, 3),
                   .out_channels = hidden,
                   .size = patch,
                   .kernel = patch,
                   .bias = !first && !second};
}

// CLIP, SigLIP and their like cut square images themselves.
void add_vit(Tower& tower, const Config& config, std::int64_t tp, std::int64_t max_tokens) {
  const std::string family = config.word({"model_type"});
  const bool clip = family.starts_with("clip"), pixtral = family.starts_with("pixtral");
  const std::int64_t hidden = config.size({"hidden_size"});
  const std::int64_t image = config.size({"image_size"}), side = config.size({"patch_size"});
  add_blocks(tower,
             {.hidden = hidden,
              .heads = config.size({"num_attention_heads", "num_heads"}),
              .mlp = config.size({"intermediate_size"}),
              .gated = pixtral,
              .biased = !pixtral},
             tp, 1);
  const std::int64_t across = ceil_div(image, side);
  const std::optional<std::int64_t> rgb =
      clip || family.starts_with("siglip") ? std::optional(3) : std::nullopt;
  tower.patches = {.batch = up_to(ceil_div(max_tokens, across * across)),
                   .in_channels = config.size({"num_channels"}, rgb),
                   .out_channels = hidden,
                   .size = {image, image},
                   .kernel = {side, side},
                   .bias = !clip && !pixtral};
  tower.warnings.emplace_back(
      "the projector from the vision tower to the language model is not derived. Record a "
      "manifest for it.");
}

}  // namespace

Tower vision_tower(const Config& config, const Config& text, std::int64_t tp,
                   std::int64_t max_tokens) {
  Tower tower{
      .blocks = {"visual.blocks", "model.visual.blocks", "vision_tower.vision_model.encoder.layers",
                 "model.vision_tower.vision_model.encoder.layers"},
      .depth = config.find({"depth", "num_hidden_layers"}),
      .activation = config.word({"hidden_act"})};
  if (config.find({"temporal_patch_size", "spatial_patch_size", "out_hidden_size"})) {
    add_qwen(tower, config, text, tp, max_tokens);
  } else {
    add_vit(tower, config, tp, max_tokens);
  }
  return tower;
}

}  // namespace gemmsmith::model
