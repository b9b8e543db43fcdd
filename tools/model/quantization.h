// What a config.json's `quantization_config` says of each layer.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.h"
#include "model/layers.h"
#include "model/pattern.h"

namespace gemmsmith::model {

struct Scheme {
  Type type = e4m3;
  Scaling scaling = Scaling::none;
  /// The checkpoint holds the activations' one scale.
  bool static_scale = false;
  /// If not empty, gemmsmith has no kernels for it, and this names it.
  std::string lacking{};
};

/// `json` is the `quantization_config`.
Scheme scheme_of(const JsonValue& json);

/// The modules that a checkpoint leaves unquantised.
class Exclusions {
 public:
  struct Verdict {
    /// In some of the tower's blocks. Both may hold.
    bool excluded = false, quantised = false;
  };

  Exclusions() = default;
  explicit Exclusions(const JsonValue& config);

  [[nodiscard]] Verdict of(const Tower& tower, const Linear& layer) const;

 private:
  [[nodiscard]] bool matches(const std::string& path) const;

  std::set<std::string, std::less<>> names_;
  std::vector<Pattern> patterns_;
};

}  // namespace gemmsmith::model
