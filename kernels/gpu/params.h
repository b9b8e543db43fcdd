// The one argument of a product's kernel. The host fills it in, so this file is plain C++.
#pragma once

namespace gemmsmith::gpu {

/// Indexes `Params::tensors`. A and B also name their axes, M and N.
/// The named operands follow one another from `kNamed` on.
enum TensorId : int { kA, kB, kC, kD, kScaleA, kScaleB, kBias, kScaleD, kNamed };

/// A product of ragged form shares its rows out evenly over at most this many elastic tiles.
constexpr int kMostElasticTiles = 4;

/// The `mma` family takes rows that lie further apart than this element by element.
constexpr long long kMostStrideBytes = 0xffffffff;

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

/// How long a kernel may put off its wait for the previous one. A convolution's kernels that need
/// nothing of each other overlap by this.
enum class Waiting : int { before_loading, before_multiplying, after_a_tile };

struct Params {
  int m, n, k, products;
  /// Where a convolution's products take stretches of one K: its length.
  int whole_k;
  /// Tiles are counted in clusters, and are visited in bands of `band` rows of tiles.
  int tiles, tiles_m, tiles_n;
  Divisor product_tiles, band_tiles, band, last_band, inner_batch;
  /// The first band's first columns may be cut into one elastic tile more than the others.
  int recut_columns;
  Divisor recut_band;
  /// The steps whose B may be loaded before the previous kernel has ended.
  int early_steps;
  Waiting waiting;
  bool release_dependents;

  float alpha, beta;
  /// A, B, C, D, scale_a, scale_b, the bias, scale_d and the named operands.
  Tensor tensors[16];

  const GroupRecord* groups;
  /// The experts' ends, or the masked products' counts.
  const int* rows;
  const int *gather, *scatter;
  int gather_rows, scatter_rows;
};

}  // namespace gemmsmith::gpu
