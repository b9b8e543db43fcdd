// Quantised weights, from a checkpoint's own tensors to the B of a problem with a `Packing`.
// docs/weights.md lists the formats.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gemmsmith/export.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// Row-major, with no gaps. Experts are one more dimension, in front.
struct StoredTensor {
  /// As in the file, such as "qweight". All up to the last dot is ignored.
  std::string name{};
  /// As safetensors spells it, such as "I32", "BF16" or "F8_E4M3".
  std::string dtype{};
  std::vector<std::int64_t> shape{};
  const void* data = nullptr;
};

/// One of `ranks` equal parts, counted from 0.
struct Shard {
  int rank = 0, ranks = 1;
};

struct StoredLayer {
  std::vector<StoredTensor> tensors{};
  /// The rows to take.
  Shard outputs{};
};

struct StoredWeights {
  /// JSON: the checkpoint's `quantization_config`, or the file that holds it.
  std::string config{};
  /// Their rows follow one another, as those of Q, K and V do. Each keeps its own scales.
  std::vector<StoredLayer> layers{};
  /// The columns to take.
  Shard inputs{};
  /// The layers' whole K, or 0. It is needed only if a row's last word of codes is not full.
  std::int64_t k = 0;
};

/// What packing makes of some weights.
struct PackedInfo {
  Packing packing{};
  std::int64_t n = 0, k = 0;
  /// 0 for a dense layer.
  std::int64_t experts = 0;
  /// Of all experts, which follow one another with no gap.
  std::int64_t bytes = 0;
};

/// Reads no tensor's data. Throws `Error`, with what was expected, if they are no layer of a known
/// format.
GEMMSMITH_EXPORT PackedInfo inspect(const StoredWeights& weights);

/// Packs in the host's memory, on all its cores. `packed` takes `inspect(weights).bytes`, at a
/// multiple of 16. The result is the same as that of `Context::pack`, and serves on every target.
GEMMSMITH_EXPORT void pack(const StoredWeights& weights, void* packed);

/// The values [n, k] of one packed matrix, in the host's memory, each rounded once.
GEMMSMITH_EXPORT void unpack(const Packing& packing, std::int64_t n, std::int64_t k,
                             const void* packed, std::span<float> values);

}  // namespace gemmsmith
