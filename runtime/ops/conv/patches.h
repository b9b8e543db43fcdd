// A convolution as its planners see it, in which a transposed one is nothing new.
//
// A fine tensor is cut into patches, and a coarse tensor has one position for each. The weight is
// [coarse channel, fine channel, kernel...] either way, unless its fine channels come last. A
// patch's features are its fine channels by its kernel positions, in the weight's order.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith {

enum class Pass {
  /// coarse = weight * fine, plus a bias for each coarse channel if the call has one.
  coarsen,
  /// fine = weight^T * coarse, plus a bias for each fine channel if the call has one. Whatever
  /// lies outside all patches becomes 0.
  refine,
  /// weight = coarse * fine^T, summed over every patch of the batch.
  correlate,
  /// bias = the sum of each channel of the coarse tensor, or of the fine one.
  total_coarse,
  total_fine,
};

struct Patches {
  Range batch{};
  std::int64_t fine_channels = 0, coarse_channels = 0;
  /// Of the fine tensor and of a patch, filled up with leading 1s. `size` is at least `kernel`.
  std::array<std::int64_t, 3> size{}, kernel{};
  bool channels_last = false, weight_channels_last = false;
  Type type = bf16;
  /// The passes to compile, and whether the first of them, the forward one, adds a bias.
  std::vector<Pass> passes{};
  bool bias = false;

  /// The name of the tensor that one of them writes.
  [[nodiscard]] std::string_view result_of(Pass pass) const {
    constexpr std::array kResults{"y", "dx", "dweight", "dbias"};
    return kResults.at(std::ranges::find(passes, pass) - passes.begin());
  }

  [[nodiscard]] std::int64_t grid(int axis) const { return size.at(axis) / kernel.at(axis); }
  /// In one sample.
  [[nodiscard]] std::int64_t patches() const { return grid(0) * grid(1) * grid(2); }
  [[nodiscard]] std::int64_t features() const {
    return fine_channels * kernel[0] * kernel[1] * kernel[2];
  }
};

/// The checked arguments of one pass, which writes one of the four tensors. With a batch of 0,
/// only the passes that sum over it are launched, and they write zeros.
struct PatchCall {
  Pass pass = Pass::coarsen;
  std::int64_t batch = 0;
  const void *fine = nullptr, *coarse = nullptr, *weight = nullptr, *bias = nullptr;
  /// The one of those four that is written, which is null among them.
  void* result = nullptr;
  void* workspace = nullptr;
};

}  // namespace gemmsmith
