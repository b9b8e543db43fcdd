// What a checkpoint's description of its quantisation says of each matrix.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gemmsmith/problem.h"
#include "model/inventory.h"
#include "model/pattern.h"

namespace gemmsmith::model {

struct Scheme {
  Type type = e4m3;
  Scaling scaling = Scaling::none;
  /// The checkpoint holds the activations' one scale.
  bool static_scale = false;
  /// The activations' scales are rounded up to powers of two.
  bool power_of_two = false;
  /// The server quantises the weights as it loads them.
  bool converts_weights = false;
  /// The weights are packed, and the activations stay wide. Its `group` is the checkpoint's, or 0
  /// for whole rows. Unless it is FP4, `Schemes` settles the type of its scales.
  std::optional<Packing> packing{};
  /// If not empty, gemmsmith has no kernels for it, and this names it.
  std::string lacking{};

  bool operator==(const Scheme&) const = default;
};

/// Names and patterns of modules.
class Modules {
 public:
  void add(const JsonValue& entry);
  void add(std::string name) { names_.insert(std::move(name)); }

  [[nodiscard]] bool include(const Matrix& matrix) const;

 private:
  [[nodiscard]] bool include(const std::string& path) const;

  std::set<std::string, std::less<>> names_;
  std::vector<Pattern> patterns_;
};

class Quantization {
 public:
  /// `json` is a `quantization_config`, or all of ModelOpt's hf_quant_config.json.
  /// A model may state `of_experts`, the type of its experts, outside that.
  Quantization(const JsonValue& json, std::string of_experts);

  /// It may describe only the KV cache.
  [[nodiscard]] bool has_weights() const { return !groups_.empty(); }

  /// Nothing if the matrix is not quantised. Some, such as heads, are only where they are named.
  [[nodiscard]] std::optional<Scheme> of(const Matrix& matrix, bool is_expert, bool by_name) const;

 private:
  struct Group {
    Scheme scheme;
    Modules named{};
    /// It also covers each such layer that no group names.
    bool dense = false, experts = false;
  };

  void read_modelopt(const Config& config);
  void read_groups(const JsonValue& groups);

  std::vector<Group> groups_;
  Modules excluded_;
};

}  // namespace gemmsmith::model
