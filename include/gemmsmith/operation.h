// What all kinds of operation have in common: a list of tensors, and a launch.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gemmsmith/export.h"
#include "gemmsmith/problem.h"

namespace gemmsmith {

struct Request;

/// A `cudaStream_t`, `CUstream` or `hipStream_t`. A CPU has none: its launches return when they are
/// done.
using Stream = void*;

/// The sizes that a launch picks. An operation ignores those that it does not have.
struct LaunchSizes {
  /// Either may be left out where the problem gives an exact size.
  std::optional<std::int64_t> m{}, batch{};
  /// The rows of the matrix that a gather reads, and of the one that a scatter writes.
  std::int64_t gather_rows = 0, scatter_rows = 0;
};

/// One tensor of an operation, at the sizes of one launch.
struct TensorInfo {
  static constexpr int kMaxRank = 5;

  enum class Use { none, read, written };

  /// What a launch is given for it.
  enum class Passing {
    direct,     ///< The address of its first element.
    addresses,  ///< An array with an address for each product. The shape is one product's.
    in_groups,  ///< Nothing, since each `Group` has its address. The shape bounds one product's.
    groups,     ///< The array of `Group` records itself, whatever `type` says.
  };

  /// The member of `LaunchSizes` that a dimension equals, if any.
  enum class Picked { none, m, batch, gather_rows, scatter_rows };

  /// The stride counts elements. It is 0 along products that share the tensor.
  struct Dimension {
    std::int64_t size, stride;
    Picked picked;
  };

  /// As in `Args` and its like, such as "scale_a" or "gather.index". It lasts as long as any copy
  /// of the `Signature`.
  std::string_view name{};
  /// Its place in `LaunchArgs::tensors`.
  int slot = 0;
  /// With `none`, the problem has no such tensor, and the members below mean nothing.
  Use use = Use::none;
  /// A launch may leave it out: it is a result that is then not computed, or only those need it.
  bool optional = false;
  /// It is one of `Problem::operands`, whose name may also be a built-in tensor's.
  bool named = false;
  Passing passing = Passing::direct;
  Type type = f32;
  /// The first `batch_rank` dimensions count products. The others are those that the problem's
  /// header gives, whatever the layout: A is [m, k], a bias is [n], and a scalar is [1].
  int rank = 0, batch_rank = 0;
  std::array<Dimension, kMaxRank> dimensions{};

  [[nodiscard]] std::span<const Dimension> shape() const {
    return {dimensions.data(), static_cast<std::size_t>(rank)};
  }
  /// Elements from the first to the end of the last.
  [[nodiscard]] std::int64_t span() const {
    std::int64_t last = 0;
    for (const Dimension& x : shape()) {
      if (x.size == 0) return 0;
      last += (x.size - 1) * x.stride;
    }
    return last + 1;
  }
};

/// The tensors of a request. It needs no device and compiles nothing, and is cheap to copy.
///
/// Each kind of operation has the same slots, whichever of them a problem uses:
///
///     product      a b c d scale_a scale_b bias scale_d, `kMaxOperands` named operands,
///                  groups ends counts gather.index scatter.index
///     convolution  x weight bias y dy dx dweight dbias
///     quantiser    x q scale
///     norm         x residual weight bias y sum scale second_residual
///     chain        a product's up to its last named operand, x residual norm_weight norm_bias sum
///                  second_residual
///     experts      those of `MoeArgs`, in its order
class GEMMSMITH_EXPORT Signature {
 public:
  /// Throws `Error` if the request is wrong.
  explicit Signature(const Request& request);

  /// With its types, extents and gating filled in.
  [[nodiscard]] const Request& request() const;
  [[nodiscard]] int slots() const;
  /// The slot of that name. One that the problem uses comes before one that it does not.
  [[nodiscard]] std::optional<int> find(std::string_view name) const;

  /// This never allocates. An m or a batch that is left out is the largest, and rows that are left
  /// out are m. Sizes are not held to the problem's ranges until a launch.
  [[nodiscard]] TensorInfo tensor(int slot, const LaunchSizes& sizes = {}) const;
  /// All that the problem uses, in the order of their slots.
  [[nodiscard]] std::vector<TensorInfo> tensors(const LaunchSizes& sizes = {}) const;

  /// The library's own side of it.
  class Definition;
  [[nodiscard]] const Definition& definition() const { return *definition_; }

 private:
  std::shared_ptr<const Definition> definition_;
};

inline constexpr int kMaxTensors = 24;

struct LaunchArgs {
  LaunchSizes sizes{};
  /// By slot. Each is in the device's memory, and needs only its element's alignment. The results
  /// that are given decide a convolution's passes, so one launch may compute y and gradients.
  std::array<const void*, kMaxTensors> tensors{};
  /// As `Args::expected_m`.
  std::int64_t expected_m = 0;
  /// `Operation::workspace_bytes(sizes)` bytes, which no other launch in flight uses. Any content
  /// will do, and a multiple of 16 suits every operation.
  void* workspace = nullptr;
};

/// A compiled request. It is cheap to copy, safe to use from many threads at once, and free to
/// outlive its `Context`. Its launches, and graphs that captured them, may outlive it in turn.
class GEMMSMITH_EXPORT Operation : public Signature {
 public:
  /// On a GPU this never compiles, allocates, locks or synchronises, and may be captured in a
  /// graph. Wrong arguments throw `Error` before anything is launched.
  void launch(const LaunchArgs& args, Stream stream = nullptr) const;

  /// The checking mode: waits for `stream`, and throws `Error` for anything in device memory that
  /// `launch` would clamp or skip, such as ends that decrease. Computes nothing.
  void check(const LaunchArgs& args, Stream stream = nullptr) const;

  /// Enough for any launch.
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }
  /// Enough for one of these sizes, or of smaller ones. Only a layer of experts then needs less.
  [[nodiscard]] std::size_t workspace_bytes(const LaunchSizes& sizes) const;

  /// The library's own side of it.
  class Runner;

 private:
  friend class Context;
  Operation(Signature signature, std::shared_ptr<const Runner> runner);

  std::shared_ptr<const Runner> runner_;
  std::size_t workspace_bytes_;
};

}  // namespace gemmsmith
