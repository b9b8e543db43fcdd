#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <set>

#include "model/inventory.h"
#include "model/path.h"
#include "util/fail.h"

namespace gemmsmith::model {
namespace {

constexpr std::size_t kLongestName = 512;

std::int64_t elements(const Header& x) {
  return std::reduce(x.shape.begin(), x.shape.end(), std::int64_t{1}, std::multiplies());
}

// Any other matrix is taken for a linear layer's, since a kernel too many does no harm.
bool is_table(std::string_view leaf) {
  return is_one_of(leaf, {"wte", "wpe", "shared", "embed", "embed_in", "embed_positions"}) ||
         leaf.starts_with("embed_tokens") || leaf.ends_with("embedding") ||
         leaf.ends_with("embeddings");
}

// As `matrices` in the Python package has it.
bool may_be_matrix(std::string_view leaf, const Header& x) {
  constexpr std::array kOthers{"bias", "scale", "zero", "embed", "token", "pos", "table"};
  return std::ranges::none_of(kOthers,
                              [&](const char* word) { return leaf.find(word) != leaf.npos; }) &&
         std::ranges::count_if(x.shape, [](std::int64_t side) { return side > 1; }) > 1;
}

class Reader {
 public:
  Reader(const Headers& headers, const Config& config) : headers_(headers), config_(config) {}

  Inventory read() && {
    for (const auto& [name, x] : headers_) {
      if (name.size() > kLongestName) {
        reject(
            "the name of the tensor {:.60}... is past the limit of {} characters. Check the "
            "checkpoint.",
            name, kLongestName);
      }
      if (x.shape.size() >= 2 && x.bytes > 0) add(name, x);
    }
    if (inventory_.matrices.empty() && inventory_.others.empty()) {
      fail(Status::unsupported, "it holds no linear layer.");
    }
    orient_conv1d();
    add_tied_head();
    size_heads();
    return std::move(inventory_);
  }

 private:
  [[nodiscard]] const Header* find(const std::string& name) const {
    const auto found = headers_.find(name);
    return found == headers_.end() ? nullptr : &found->second;
  }

  void add(const std::string& name, const Header& x) {
    const std::string_view leaf = leaf_of(name);
    const std::string module(leaf == "weight" ? parent_of(name) : name);
    const bool is_stack = x.shape.size() == 3 && leaf_of(parent_of(module)) == "experts";
    const bool is_weight = leaf == "weight" || (is_stack && leaf.ends_with("_proj"));
    if (is_one_of(leaf, {"qweight", "weight_packed"}) || leaf.ends_with("_blocks") ||
        (is_weight && !x.type)) {
      // Nearly all have 4 bits.
      inventory_.others.push_back(
          {module, "its weights are packed.", 2 * static_cast<double>(x.bytes)});
    } else if (is_weight && is_stack) {
      add_stack(module, x);
    } else if (is_weight && x.shape.size() == 2) {
      const bool bias = find(module + ".bias") != nullptr;
      if (!bias && is_table(leaf_of(module))) return;
      const bool is_head = is_one_of(leaf_of(module), {"lm_head", "embed_out", "output_layer"}) ||
                           is_one_of(module, {"output", "head"});
      inventory_.matrices.push_back({.path = module,
                                     .n = product({x.shape[0]}),
                                     .k = product({x.shape[1]}),
                                     .bias = bias,
                                     .is_head = is_head,
                                     .stored = x.type});
    } else if (may_be_matrix(leaf, x)) {
      inventory_.others.push_back(
          {module, "a tensor's shape does not tell its use. If need be, record a manifest.",
           static_cast<double>(elements(x))});
    }
  }

  // Stacks are [experts, n, k] or [experts, k, n]. The side that is the hidden size tells which.
  void add_stack(const std::string& module, const Header& x) {
    const std::int64_t hidden = config_.size({"hidden_size"});
    const std::string parent(parent_of(module));
    std::set<bool> fits{false, true};
    for (const char* leaf : {"gate_up_proj", "gate_proj", "up_proj", "down_proj"}) {
      const Header* other = find(parent + '.' + leaf);
      if (other == nullptr) other = find(parent + '.' + leaf + ".weight");
      if (other == nullptr || other->shape.size() != 3) continue;
      const bool is_down = leaf[0] == 'd';
      if (other->shape[1] != hidden) fits.erase(!is_down);
      if (other->shape[2] != hidden) fits.erase(is_down);
    }
    if (fits.size() != 1)
      fail(Status::unsupported, "no shape tells which side of {} is K.", module);
    const bool transposed = *fits.begin();
    inventory_.matrices.push_back(
        {.path = module,
         .n = product({x.shape[transposed ? 2 : 1]}),
         .k = product({x.shape[transposed ? 1 : 2]}),
         .bias = find(module + "_bias") != nullptr || find(module + ".bias") != nullptr,
         .experts = product({x.shape[0]}),
         .transposed = transposed,
         .stored = x.type});
  }

  // GPT-2's layers are [k, n], and share their names with others that are not. A bias tells.
  void orient_conv1d() {
    const auto is_named_so = [](const Matrix& x) {
      return is_one_of(leaf_of(x.path), {"c_attn", "q_attn", "c_fc", "c_proj"});
    };
    const auto shows_it = [&](const Matrix& x) {
      return is_named_so(x) && x.bias && elements(*find(x.path + ".bias")) != x.n;
    };
    if (std::ranges::none_of(inventory_.matrices, shows_it)) return;
    for (Matrix& x : inventory_.matrices) {
      if (!is_named_so(x)) continue;
      std::swap(x.n, x.k);
      x.transposed = true;
    }
  }

  // A head that is tied to the embedding is not stored. Its bias may lie in any module.
  void add_tied_head() {
    if (std::ranges::any_of(inventory_.matrices, &Matrix::is_head)) return;
    const std::int64_t words = config_.count({"vocab_size"});
    const bool bias = std::ranges::any_of(headers_, [&](const auto& x) {
      return x.first.ends_with("bias") && elements(x.second) == words;
    });
    for (const auto& [name, x] : headers_) {
      if (x.shape.size() != 2 || x.bytes == 0 || x.shape[0] != words) continue;
      if (leaf_of(name) != "weight" || !block_of(name).empty()) continue;
      inventory_.matrices.push_back({.path = "lm_head",
                                     .n = words,
                                     .k = product({x.shape[1]}),
                                     .bias = bias,
                                     .is_head = true,
                                     .stored = x.type});
      return;
    }
  }

  // config.json has one count of heads, which holds only where all blocks have the same keys.
  void size_heads() {
    const std::int64_t heads = config_.count({"num_key_value_heads", "num_attention_heads"});
    std::map<std::string_view, std::set<std::int64_t>> widths;
    for (const Matrix& x : inventory_.matrices) {
      if (leaf_of(x.path) == "k_proj") widths[parent_of(block_of(x.path))].insert(x.n);
    }
    for (Matrix& x : inventory_.matrices) {
      const bool is_uniform = widths[parent_of(block_of(x.path))].size() == 1;
      if (leaf_of(x.path) == "k_proj" && is_uniform && heads > 0 && x.n % heads == 0) {
        x.head_size = x.n / heads;
      }
    }
  }

  const Headers& headers_;
  const Config& config_;
  Inventory inventory_{"the checkpoint's tensors"};
};

}  // namespace

Inventory read_headers(const Headers& headers, const Config& config) {
  return Reader(headers, config).read();
}

}  // namespace gemmsmith::model
