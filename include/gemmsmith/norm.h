// RMSNorm and LayerNorm, with a residual added before and a quantiser after, in one kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "gemmsmith/export.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// y = (h - mean) / sqrt(variance + eps) * (weight_offset + weight) + bias, over each row of h.
///
/// h is x, or with a residual x + residual. All of these are [m, k], and the weight and the bias
/// are [k]. All is worked out in FP32, and rounded only as it is stored. A row's sums depend
/// neither on m nor on the other rows.
struct NormProblem {
  Range m{};
  std::int64_t k = 0;
  /// f32, bf16 or f16.
  Type x = bf16;
  /// One of those, or with scales an FP8 type or int8. If unset: x's type, or with scales e4m3.
  std::optional<Type> y{};
  /// LayerNorm. Off, it is RMSNorm, which takes the mean to be 0.
  bool centered = false;
  /// Not negative. All values share one kernel.
  float eps = 1e-5F;
  /// Their types, if they are there: f32, bf16 or f16. With no weight, that factor is 1.
  std::optional<Type> weight{}, bias{};
  /// 1 for Gemma. It needs a weight.
  float weight_offset = 0;
  /// Reads `NormArgs::residual`, and writes h to `NormArgs::sum`. Both have x's type.
  bool residual = false;
  /// Adds `NormArgs::second_residual` too, which has the residual's type and layout.
  bool second_residual = false;
  /// With tensor, row or block_1x128, y is quantised from FP32. These three fields, the scales and
  /// their rules are those of `QuantizerProblem`.
  Granularity granularity = Granularity::none;
  bool given_scale = false, power_of_two = false;
  /// Only the scales may be transposed. There is no batch.
  Layout x_layout{}, residual_layout{}, y_layout{}, sum_layout{}, scale_layout{};

  bool operator==(const NormProblem&) const = default;
};

/// Every pointer is to the device's memory, and needs only its element's alignment. A GPU is
/// fastest where k is a multiple of 8, and each row starts at a multiple of 16 bytes.
struct NormArgs {
  /// May be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{};
  const void *x = nullptr, *residual = nullptr, *second_residual = nullptr;
  const void *weight = nullptr, *bias = nullptr;
  /// Each may be x or a residual itself, if it has the same type and layout.
  void *y = nullptr, *sum = nullptr;
  void* scale = nullptr;
  /// As `QuantizerArgs::workspace`.
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name. With no elements, it writes nothing. It has no
/// workspace unless it computes one scale for the whole tensor.
///
/// With `Options::dependent_launch`, it lets the next kernel start before the previous one has
/// ended. The next one's `static_weights` must then hold for that previous kernel too.
class GEMMSMITH_EXPORT Norm : public Operation {
 public:
  void launch(const NormArgs& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Norm(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
