#include "model/layers.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "model/path.h"
#include "util/fail.h"
#include "util/text.h"

namespace gemmsmith::model {
namespace {

struct Join {
  const char* name;
  Role role;
  std::vector<const char*> leaves;
};

// As vLLM has them. The last three are of linear attention, and of sparse attention's indexer.
const auto& joins() {
  static const std::array<Join, 7> all{{{"qkv", Role::columns, {"q_proj", "k_proj", "v_proj"}},
                                        {"qkv_a", Role::whole, {"q_a_proj", "kv_a_proj_with_mqa"}},
                                        {"gate_up", Role::gated, {"gate_proj", "up_proj"}},
                                        {"gate_up", Role::gated, {"w1", "w3"}},
                                        {"in_qkvz", Role::unknown, {"in_proj_qkv", "in_proj_z"}},
                                        {"in_ba", Role::unknown, {"in_proj_b", "in_proj_a"}},
                                        {"wk_weights", Role::unknown, {"wk", "weights_proj"}}}};
  return all;
}

bool is_attention_or_mlp(std::string_view name) {
  return is_one_of(name, {"self_attn", "attn", "attention", "mixer", "mlp", "feed_forward", "ffn",
                          "block_sparse_moe"});
}

bool is_of_listed_expert(std::string_view path) {
  const std::string_view expert = parent_of(path);
  return is_number(leaf_of(expert)) && leaf_of(parent_of(expert)) == "experts";
}

// The same names mean other things within other modules, such as an indexer.
bool has_usual_parent(std::string_view path) {
  const std::string_view parent = leaf_of(parent_of(path));
  return is_attention_or_mlp(parent) || is_of_listed_expert(path) ||
         is_one_of(parent, {"experts", "shared_expert", "shared_experts", "shared_mlp"});
}

Role role_of(const Matrix& x) {
  const std::string_view leaf = leaf_of(x.path);
  if (x.is_head) return Role::head;
  if (!has_usual_parent(x.path)) return Role::unknown;
  if (is_one_of(leaf, {"gate", "router", "shared_expert_gate"})) return Role::router;
  if (leaf == "gate_up_proj") return Role::gated;
  if (leaf == "kv_a_proj_with_mqa") return Role::whole;
  if (is_one_of(leaf, {"q_proj", "q_b_proj", "kv_b_proj", "up_proj", "c_fc", "fc1"}) ||
      (leaf == "c_attn" && x.n == 3 * x.k)) {
    return Role::columns;
  }
  return is_one_of(leaf, {"o_proj", "out_proj", "down_proj", "c_proj", "fc2", "w2"})
             ? Role::rows
             : Role::unknown;
}

double weights_of(const Matrix& x, std::int64_t experts) {
  return static_cast<double>(x.n * x.k) * static_cast<double>(std::max<std::int64_t>(experts, 1));
}

// The stack of blocks with the most weights, such as model.layers.
std::string_view decoder_of(const std::vector<Matrix>& matrices) {
  std::map<std::string_view, double> weights;
  for (const Matrix& x : matrices) {
    if (block_of(x.path).empty()) continue;
    weights[parent_of(block_of(x.path))] += weights_of(x, x.experts);
  }
  const auto most = std::ranges::max_element(weights, {}, [](const auto& x) { return x.second; });
  return most == weights.end() ? "" : most->first;
}

class Joiner {
 public:
  explicit Joiner(const std::vector<Matrix>& matrices) : decoder_(decoder_of(matrices)) {
    for (const Matrix& x : matrices) {
      unused_.emplace(x.path, &x);
      if (is_of_listed_expert(x.path)) {
        lists_[parent_of(parent_of(x.path))].insert(leaf_of(parent_of(x.path)));
      }
    }
  }

  /// Nothing if it is part of another layer.
  std::optional<Layer> layer_with(const Matrix& x) {
    if (!unused_.contains(x.path)) return std::nullopt;
    const std::string_view block = block_of(x.path);
    Layer layer{.name = "",
                .role = role_of(x),
                .parts = {x},
                .experts = x.experts,
                .in_decoder = x.is_head || (!block.empty() && parent_of(block) == decoder_)};
    if (is_of_listed_expert(x.path)) {
      const std::set<std::string_view>& list = lists_.at(parent_of(parent_of(x.path)));
      if (leaf_of(parent_of(x.path)) != *list.begin()) return std::nullopt;
      layer.experts = std::ssize(list);
    }
    layer.name = x.is_head ? "head" : short_name(x.path, layer.in_decoder);
    if (layer.role == Role::router && layer.name == "gate") layer.name = "router";
    for (const Join& join : joins()) try_to(join, layer);
    for (const Matrix& part : layer.parts) unused_.erase(part.path);
    return layer;
  }

 private:
  void try_to(const Join& join, Layer& layer) const {
    const Matrix& x = layer.parts.front();
    if (std::ranges::count(join.leaves, leaf_of(x.path)) == 0) return;
    if (join.role != Role::unknown && !has_usual_parent(x.path)) return;
    std::vector<Matrix> parts;
    for (const char* leaf : join.leaves) {
      const auto found = unused_.find(fmt::format("{}.{}", parent_of(x.path), leaf));
      if (found == unused_.end() || found->second->k != x.k) return;
      parts.push_back(*found->second);
    }
    layer.name = short_name(fmt::format("{}.{}", parent_of(x.path), join.name), layer.in_decoder);
    layer.role = join.role;
    layer.parts = std::move(parts);
  }

  std::string_view decoder_;
  std::map<std::string_view, const Matrix*, std::less<>> unused_;
  /// The numbers of the experts in each list.
  std::map<std::string_view, std::set<std::string_view>> lists_;
};

}  // namespace

std::vector<Layer> layers_of(const std::vector<Matrix>& matrices) {
  Joiner joiner(matrices);
  std::vector<Layer> layers;
  for (const Matrix& x : matrices) {
    if (auto layer = joiner.layer_with(x)) layers.push_back(std::move(*layer));
  }
  return layers;
}

std::string short_name(const std::string& path, bool in_decoder) {
  std::string_view rest = path;
  if (in_decoder && !block_of(path).empty()) rest.remove_prefix(block_of(path).size());
  std::string name(leaf_of(rest));
  if (name.ends_with("_proj") && name != "c_proj") name.resize(name.size() - 5);
  for (rest = parent_of(rest); !rest.empty(); rest = parent_of(rest)) {
    const std::string_view part = leaf_of(rest);
    if (is_number(part) || is_attention_or_mlp(part) ||
        is_one_of(part, {"model", "layers", "blocks", "encoder"})) {
      continue;
    }
    name.insert(0, fmt::format("{}.", part));
  }
  return printable(name.substr(0, 100));
}

double weights_of(const Layer& layer) {
  double weights = 0;
  for (const Matrix& x : layer.parts) weights += weights_of(x, layer.experts);
  return weights;
}

}  // namespace gemmsmith::model
