// The argument of a quantiser's kernels. The host fills it in.
#pragma once

namespace gemmsmith {

/// A thread loads and stores elements in units of this many.
constexpr int kQuantizerUnit = 8;

/// Strides count elements.
struct QuantizeParams {
  const void* x;
  void* q;
  float* scale;
  /// The largest magnitude that each block of the first kernel has seen, for a tensor's scale.
  float* maxima;
  long long x_stride, q_stride, scale_row, scale_column;
  long long pieces;
  int m, maxima_count;
  bool release_next;
};

}  // namespace gemmsmith
