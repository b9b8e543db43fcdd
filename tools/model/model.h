// The requests that a server makes for a model on one rank. docs/deployment.md has the rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gemmsmith/manifest.h"
#include "model/inventory.h"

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

struct Model {
  /// Where the list of its layers came from, in words.
  std::string source{};
  /// Valid, and no two alike.
  std::vector<Request> requests{};
  /// For each request, the share of the model's matrix weights whose usual product it is.
  std::vector<double> shares{};
  std::vector<Skipped> skipped{};
  std::vector<std::string> warnings{};
};

/// The files of a model. Only the first need exist.
struct Files {
  /// `path` is a configuration or its folder. One that is not named config.json stands alone.
  explicit Files(const std::filesystem::path& path);

  std::filesystem::path config;
  /// These are empty if it stands alone.
  std::filesystem::path folder, modelopt;
};

/// Throws `Error` for a key that is missing or wrong, and if nothing tells the model's layers.
Model derive(const Files& files, const Weights& weights, const Serving& serving);

}  // namespace gemmsmith::model
