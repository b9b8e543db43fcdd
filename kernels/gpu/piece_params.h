// The arguments of the kernels of quantisers and norms. The host fills them in.
#pragma once

namespace gemmsmith {

/// A thread loads and stores elements in units of this many.
constexpr int kUnit = 8;

/// A matrix, or with a stride of 0 a vector that all rows share. Strides count elements.
struct Rows {
  void* data;
  long long stride;
};

struct PieceParams {
  float* scale;
  /// The largest magnitude that each block of the first kernel has seen, for a tensor's scale.
  float* maxima;
  long long scale_row, scale_column;
  /// A turn is the pieces that a block takes at once.
  long long turns;
  int m, maxima_count;
  bool release_next;
};

struct QuantizeParams {
  PieceParams pieces;
  Rows x, q;
};

struct NormParams {
  PieceParams pieces;
  Rows x, residual, second_residual, y, sum;
  void *weight, *bias;
  float eps, weight_offset;
  bool static_weights;
};

}  // namespace gemmsmith
