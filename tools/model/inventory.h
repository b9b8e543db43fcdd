// The matrices that a model multiplies by, and the three sources that can tell them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gemmsmith/conv.h"
#include "model/config.h"

namespace gemmsmith::model {

constexpr std::int64_t kMaxBlocks = 1024;

struct Matrix {
  /// Its module's, such as model.layers.3.mlp.down_proj.
  std::string path;
  std::int64_t n = 0, k = 0;
  bool bias = false;
  /// How many such matrices are stacked in one tensor. 0 for a dense layer.
  std::int64_t experts = 0;
  /// It is held as [k, n].
  bool transposed = false;
  bool is_head = false;
  /// Transformers computes it in FP32, whatever the model's type.
  bool keeps_f32 = false;
  /// For the keys of attention: the rows of one head, or 0 if that is not known.
  std::int64_t head_size = 0;
  /// What checkpoints call it or its parts, where that is not `path`.
  std::vector<std::string> aliases{};
  /// Its type in the checkpoint, if that is at hand.
  std::optional<Type> stored{};
};

/// Weights for which there is no request.
struct Skipped {
  std::string name, reason;
  double weights = 0;
};

struct Patches {
  std::string path;
  /// Its type and its batch are not set.
  ConvProblem problem;
};

struct Inventory {
  /// In words.
  std::string source;
  std::vector<Matrix> matrices{};
  std::vector<Patches> patches{};
  std::vector<Skipped> others{};
  /// The experts that a token visits, or 0 to leave that to config.json.
  std::int64_t picks = 0;
};

/// What the header of a safetensors file says of a tensor.
struct Header {
  std::optional<Type> type;
  std::vector<std::int64_t> shape;
  std::int64_t bytes = 0;
};
using Headers = std::map<std::string, Header>;

/// What the safetensors files beside a config.json hold.
struct Weights {
  Headers headers{};
  /// Why there are none.
  std::string flaw = "there is none beside a config.json.";
};

// Each throws `Error` with `Status::unsupported` if it cannot tell.

/// Builds the model on the meta device, in the Python that GEMMSMITH_PYTHON names.
Inventory ask_transformers(const JsonValue& config);
Inventory read_headers(const Headers& headers, const Config& config);
/// For the few families whose rules a test holds against Transformers.
Inventory apply_rules(const JsonValue& config);

/// From the first of those that can tell. Throws `Error` with each one's reason if none can.
Inventory inventory_of(const JsonValue& top, const Weights& weights);

}  // namespace gemmsmith::model
