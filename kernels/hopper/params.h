// The kernel's one argument. The host fills it in, so this file is plain C++.
#pragma once

namespace gemmsmith::hopper {

/// The driver's opaque description of a tensor, for the Tensor Memory Accelerator.
struct alignas(64) TensorMap {
  unsigned char bytes[128];
};

/// Cache policies, as `createpolicy` encodes them.
constexpr unsigned long long kEvictNormal = 0x1000000000000000, kEvictFirst = 0x12F0000000000000;

/// For n below 2^31, n / value is (n + the high half of n * multiplier) >> shift.
struct Divisor {
  int value;
  unsigned multiplier, shift;
};

/// Strides count elements. For an array of pointers, `data` is that array.
struct Tensor {
  const void* data;
  long long row, column, batch, inner;
};

/// The layout of the public `Group`.
struct GroupRecord {
  long long m, n, k;
  const void* data[7];
  long long stride[4];
};

struct Params {
  /// Of A and B: for whole tiles, and for the `edge_rows` that are left over after them.
  TensorMap maps[2], edge_maps[2];
  /// Of D: for whole patches, and for those that a tile's rim cuts short.
  TensorMap patch_map, rim_map;
  /// Of the matrices of the epilogue that come through the ring.
  TensorMap input_maps[2];
  int edge_rows[2];
  /// How L2 is to treat the lines of B.
  unsigned long long b_policy;

  int m, n, k, products;
  /// Where a convolution's products take stretches of one K: its length.
  int whole_k;
  /// Tiles are counted in clusters, and are visited in bands of `band` rows of tiles.
  int tiles, tiles_m, tiles_n;
  Divisor product_tiles, band_tiles, band, last_band, inner_batch;
  /// The steps whose B may be loaded before the previous kernel has ended.
  int early_steps;
  bool release_dependents, d_mapped;

  float alpha, beta;
  /// A, B, C, D, scale_a, scale_b, the bias, scale_d and the named operands.
  Tensor tensors[16];

  const GroupRecord* groups;
  /// The experts' ends, or the masked products' counts.
  const int* rows;
  const int *gather, *scatter;
  int gather_rows, scatter_rows;
  TensorMap* workspace;
};

}  // namespace gemmsmith::hopper
