// Lists of problems to precompile, and the file that holds one. See docs/deployment.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "gemmsmith/chain.h"
#include "gemmsmith/conv.h"
#include "gemmsmith/export.h"
#include "gemmsmith/moe.h"
#include "gemmsmith/norm.h"
#include "gemmsmith/problem.h"
#include "gemmsmith/quantizer.h"
#include "gemmsmith/schedule.h"

namespace gemmsmith {

/// What one call of a `compile` function asks for.
struct Request {
  /// Only for people to read.
  std::string name{};
  std::variant<Problem, ConvProblem, QuantizerProblem, NormProblem, ChainProblem, MoeProblem>
      problem{};
  Options options{};

  bool operator==(const Request&) const = default;
};

/// Throws `Error`, naming the place in the file, if it or any of its problems is wrong.
GEMMSMITH_EXPORT std::vector<Request> read_manifest(const std::filesystem::path& file);
/// The text of a file that `read_manifest` reads back as `requests`.
GEMMSMITH_EXPORT std::string to_manifest(std::span<const Request> requests);

struct PrecompileOptions {
  /// Builds one of `shards` equal parts of the kernels, counted from 0.
  int shard = 0, shards = 1;
  /// Plans, and builds nothing.
  bool dry_run = false;
  /// Hears how many kernels are done, from any thread but one at a time. It may throw to stop.
  std::function<void(std::int64_t done, std::int64_t total)> progress{};
};

struct Precompiled {
  struct Outcome {
    std::int64_t kernels = 0;
    /// Why the target cannot do it, if it cannot.
    std::string refusal{};
  };

  /// One for each request.
  std::vector<Outcome> requests{};
  /// The distinct kernels of this shard.
  std::int64_t kernels = 0;
  /// Those of all shards, and how many of them have an entry in `cache_dir` on return.
  std::int64_t all_kernels = 0, stored = 0;
};

}  // namespace gemmsmith
