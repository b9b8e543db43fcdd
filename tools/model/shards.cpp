#include <algorithm>
#include <numeric>

#include "harness/placement.h"
#include "model/layers.h"
#include "util/fail.h"
#include "util/math.h"

namespace gemmsmith::model {
namespace {

/// vLLM pads a vocabulary to a multiple of this, on one rank too.
constexpr std::int64_t kVocabularyPadding = 64;

bool cuts_a_block(std::int64_t size) { return size % harness::kScaleBlock != 0; }

// The rows of each matrix that was quantised on its own.
std::vector<std::int64_t> widths_of(const Layer& layer) {
  const std::int64_t n = layer.parts.front().n;
  if (layer.role == Role::head) return {round_up(n, kVocabularyPadding)};
  if (layer.role == Role::gated && layer.parts.size() == 1) return {n / 2, n - n / 2};
  std::vector<std::int64_t> widths(layer.parts.size());
  std::ranges::transform(layer.parts, widths.begin(), &Matrix::n);
  return widths;
}

class Sharing {
 public:
  // The ranks of --tp form --ep groups. Each group has some of the experts, and divides their
  // width.
  Sharing(const Layer& layer, Parallelism ranks)
      : layer_(layer),
        ranks_(layer.experts > 0 ? ceil_div(ranks.tp, ranks.ep) : ranks.tp),
        experts_(layer.experts / ranks.ep) {
    if (layer.experts % ranks.ep == 0) return;
    reject("{} has {} experts. {} groups of ranks cannot share them evenly. Change --ep.",
           layer.name, layer.experts, ranks.ep);
  }

  [[nodiscard]] Shard whole() const { return with(widths_of(layer_), false); }

  [[nodiscard]] std::optional<Shard> by_columns() const {
    std::vector<std::int64_t> widths = widths_of(layer_);
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::int64_t shares = i > 0 && is_attention() ? shares_of_keys() : ranks_;
      if (shares == 0 || widths[i] % shares != 0) return std::nullopt;
      widths[i] /= shares;
    }
    if (is_attention() && head_size() > 0 && widths[0] % head_size() != 0) return std::nullopt;
    return with(widths, ranks_ > 1);
  }

  [[nodiscard]] std::optional<Shard> by_rows() const {
    Shard shard = whole();
    if (shard.k % ranks_ != 0) return std::nullopt;
    shard.k /= ranks_;
    shard.summed = ranks_ > 1;
    shard.cuts_columns = shard.summed && cuts_a_block(shard.k);
    return shard;
  }

  [[noreturn]] void refuse() const {
    if (is_attention() && head_size() == 0) {
      reject(
          "the checkpoint does not tell how many heads {} has, which --tp needs. Install "
          "Transformers, or record a manifest.",
          layer_.parts[1].path);
    }
    if (is_attention()) {
      reject(
          "attention has {} heads and {} KV heads. {} ranks cannot share them evenly. Change --tp.",
          layer_.parts[0].n / head_size(), layer_.parts[1].n / head_size(), ranks_);
    }
    reject("{} is {} x {}. {} ranks cannot share it evenly. Change --tp.", layer_.name, whole().n,
           whole().k, ranks_);
  }

 private:
  [[nodiscard]] bool is_attention() const { return layer_.parts.size() == 3; }
  [[nodiscard]] std::int64_t head_size() const { return layer_.parts[1].head_size; }

  // With fewer KV heads than ranks, each rank has a copy of one. 0 if they cannot be shared.
  [[nodiscard]] std::int64_t shares_of_keys() const {
    if (ranks_ == 1 || !layer_.in_decoder) return ranks_;
    const std::int64_t heads = head_size() > 0 ? layer_.parts[1].n / head_size() : 0;
    const std::int64_t shares = std::min(heads, ranks_);
    return shares == std::gcd(heads, ranks_) ? shares : 0;
  }

  [[nodiscard]] Shard with(const std::vector<std::int64_t>& widths, bool is_divided) const {
    return {.name = layer_.name,
            .n = std::reduce(widths.begin(), widths.end()),
            .k = layer_.parts.front().k,
            .experts = experts_,
            .bias = std::ranges::any_of(layer_.parts, &Matrix::bias),
            .gated = layer_.role == Role::gated,
            .cuts_rows =
                std::any_of(widths.begin(), widths.end() - (is_divided ? 0 : 1), cuts_a_block)};
  }

  const Layer& layer_;
  std::int64_t ranks_, experts_;
};

// Each part on its own, as a swapped model of Transformers holds it.
void add_parts(const Layer& layer, std::vector<Shard>& shards) {
  for (const Matrix& x : layer.parts) {
    shards.push_back(
        {.name = layer.parts.size() == 1 ? layer.name : short_name(x.path, layer.in_decoder),
         .n = x.n,
         .k = x.k,
         .experts = x.experts,
         .bias = x.bias,
         .transposed = x.transposed,
         .keeps_f32 = x.keeps_f32,
         .as_stored = true});
  }
}

}  // namespace

std::vector<Shard> shards_of(const Layer& layer, Parallelism ranks) {
  const Sharing sharing(layer, ranks);
  const bool is_whole = layer.role == Role::whole || layer.role == Role::router;
  const bool is_open = layer.role == Role::unknown;
  std::vector<Shard> shards;
  // Servers keep a tower whole on each rank if they are told to, or cannot divide it.
  if (is_whole || is_open || !layer.in_decoder) shards.push_back(sharing.whole());
  if (!is_whole && layer.role != Role::rows) {
    if (auto shard = sharing.by_columns()) shards.push_back(std::move(*shard));
  }
  if (is_open || layer.role == Role::rows) {
    if (auto shard = sharing.by_rows()) shards.push_back(std::move(*shard));
  }
  if (shards.empty()) sharing.refuse();
  if (ranks.tp == 1 && (ranks.ep == 1 || layer.experts == 0)) add_parts(layer, shards);
  return shards;
}

}  // namespace gemmsmith::model
