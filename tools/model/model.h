// The requests that a server makes for a model on one rank. docs/deployment.md has the rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gemmsmith/manifest.h"

namespace gemmsmith::model {

/// How the model is served, where that differs from what its file says.
struct Serving {
  std::int64_t tp = 1, ep = 1, max_tokens = 16384;
  std::optional<Type> dtype{}, out_dtype{}, bias_dtype{};
  std::optional<Scaling> scaling{};
  /// For all layers but routers and heads.
  std::optional<bool> biases{};
  bool swiglu = false, fast_accum = false;
  /// The first layer of the experts gathers, and the second scatters.
  bool gather = false, scatter = false;
  /// Block scales.
  bool transposed_scale_a = false, transposed_scale_b = false;
  Options options{.static_weights = true};
};

/// A layer for which there is no request.
struct Skipped {
  std::string name, reason;
};

struct Model {
  /// Valid, and no two alike.
  std::vector<Request> requests{};
  std::vector<Skipped> skipped{};
  std::vector<std::string> warnings{};
};

/// `path` is a config.json or its folder.
std::filesystem::path config_file(const std::filesystem::path& path);

/// `path` is likewise either. Throws `Error` for a key that is missing or wrong.
Model derive(const std::filesystem::path& path, const Serving& serving);

}  // namespace gemmsmith::model
