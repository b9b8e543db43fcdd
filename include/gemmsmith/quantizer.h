// Turns a matrix into the 8-bit elements and FP32 scales that a product reads.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "gemmsmith/export.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// q = x * (1 / scale), rounded to the nearest and saturated, where x and q are [m, k].
///
/// A scale is the largest magnitude under it over q's largest value, and at least 2^-126, so zeros
/// stay zeros. An infinity makes it infinite. A NaN stays NaN in FP8 and does not count. In int8 it
/// becomes 0 and makes a computed scale NaN.
struct QuantizerProblem {
  Range m{};
  std::int64_t k = 0;
  /// x is f32, bf16 or f16, and q is an FP8 type or int8.
  Type x = bf16, q = e4m3;
  /// The scales are [1], [m], [m, blocks(k)] or [blocks(m), blocks(k)].
  Granularity granularity = Granularity::row;
  /// For `Granularity::tensor`: the scale is read, and not computed.
  bool given_scale = false;
  /// Only the scales may be transposed. There is no batch.
  Layout x_layout{}, q_layout{}, scale_layout{};
  /// Computed scales are rounded up to a power of two, as UE8M0 is. They are still stored as f32.
  bool power_of_two = false;

  bool operator==(const QuantizerProblem&) const = default;
};

/// Every pointer is to the device's memory, and needs only its element's alignment.
struct QuantizerArgs {
  /// May be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{};
  const void* x = nullptr;
  void *q = nullptr, *scale = nullptr;
  /// `Quantizer::workspace_bytes()` bytes at a multiple of 4, which no other launch in flight uses.
  /// Any content will do.
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name. With no elements, it writes nothing. It has no
/// workspace unless it computes one scale for the whole tensor.
class GEMMSMITH_EXPORT Quantizer : public Operation {
 public:
  void launch(const QuantizerArgs& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Quantizer(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
