// Convolutions whose kernel equals their stride: patch embeddings and their mirror images.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "gemmsmith/export.h"
#include "gemmsmith/operation.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

/// Tensors have no gaps, and lie as PyTorch holds them: x is [batch, in_channels, size...], and the
/// weight is [out_channels, in_channels, kernel...], or [in_channels, out_channels, kernel...] if
/// `transposed`. Each size of y is x's over the kernel's, rounded down, or their product.
struct ConvProblem {
  Range batch = 1;
  std::int64_t in_channels = 0, out_channels = 0;
  /// Of x and of the kernel: one, two or three sizes, the outermost first.
  std::vector<std::int64_t> size{}, kernel{};

  bool transposed = false;
  /// x and y have their channels innermost. The weight has a field of its own.
  bool channels_last = false;
  /// Of every tensor: bf16, f16, f32, or tf32 for FP32 tensors with TF32 products.
  Type type = bf16;
  bool bias = false;
  /// Also compiles `Conv::backward`.
  bool gradients = false;

  /// A layer's other settings may be passed on, and are refused unless they are the kernel's own
  /// sizes, 0, 1 and 1.
  std::vector<std::int64_t> stride{}, padding{}, dilation{};
  std::int64_t groups = 1;

  /// The weight and its gradient have their second dimension innermost.
  bool weight_channels_last = false;

  bool operator==(const ConvProblem&) const = default;
};

/// The sizes of y after its batch and channels. Throws `Error` if the problem is wrong.
GEMMSMITH_EXPORT std::vector<std::int64_t> output_size(const ConvProblem& problem);

/// Every pointer is to the device's memory, and needs only its element's alignment.
struct ConvArgs {
  /// May be left out where the problem gives an exact count.
  std::optional<std::int64_t> batch{};
  const void *x = nullptr, *weight = nullptr, *bias = nullptr;
  void* y = nullptr;
  /// `Conv::workspace_bytes()` bytes at a multiple of 16, which no other launch in flight uses.
  /// Any content will do.
  void* workspace = nullptr;
};

/// Gradients are overwritten. One that is null is not computed: only `dx` needs the weight, and
/// only `dweight` needs x.
struct ConvGradientArgs {
  std::optional<std::int64_t> batch{};
  const void *x = nullptr, *weight = nullptr, *dy = nullptr;
  void *dx = nullptr, *dweight = nullptr, *dbias = nullptr;
  void* workspace = nullptr;
};

/// An `Operation` that takes its tensors by name. Its workspace does not grow with the batch or
/// with x's size.
class GEMMSMITH_EXPORT Conv : public Operation {
 public:
  void forward(const ConvArgs& args, Stream stream = nullptr) const;
  void backward(const ConvGradientArgs& args, Stream stream = nullptr) const;

 private:
  friend class Context;
  explicit Conv(Operation operation) : Operation(std::move(operation)) {}
};

}  // namespace gemmsmith
