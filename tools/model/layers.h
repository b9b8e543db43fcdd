// The shapes of a model's layers on one rank, whatever their types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/conv.h"
#include "model/config.h"

namespace gemmsmith::model {

struct Parallelism {
  std::int64_t tp = 1, ep = 1;
};

struct Linear {
  enum Kind {
    plain,
    /// Its rows are the gate's and then those of up.
    gated,
    /// Ranks share its K, so only one of them adds the bias.
    summed,
    /// A router or a head, which checkpoints do not quantise.
    exact,
  };

  std::string name;
  std::int64_t n = 0, k = 0;
  Kind kind = plain;
  bool bias = false;
  /// What checkpoints call it or its parts, within a block, or after a slash, within the model.
  std::vector<std::string> modules{};
  /// 0 for a dense layer.
  std::int64_t experts = 0;
  std::int64_t rows_per_token = 1;
};

/// The language model, or the vision tower.
struct Tower {
  /// The paths that checkpoints give its blocks, up to their number.
  std::vector<std::string> blocks{};
  std::optional<JsonValue> depth{};
  std::vector<Linear> layers{};
  /// Its batch counts patches if they come ready cut, and else images.
  std::optional<ConvProblem> patches{};
  /// Of its MLPs, in lower case.
  std::string activation{};
  std::vector<std::string> warnings{};
};

Tower text_tower(const Config& config, Parallelism ranks);
Tower vision_tower(const Config& config, const Config& text, std::int64_t tp,
                   std::int64_t max_tokens);

}  // namespace gemmsmith::model
