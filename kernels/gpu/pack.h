// Moves one row of one tile from a checkpoint's tensors to the packed form, which
// src/core/packing.h describes. The host's threads and a GPU's run the same code.
#pragma once

#ifdef DEVICE
#define ANYWHERE DEVICE
#else
#define ANYWHERE inline
#endif

namespace gemmsmith::packer {

using Byte = unsigned char;
using Word = unsigned;
using Offset = long long;

constexpr int kTileRows = 64, kTileDepth = 128, kThreads = 128;

/// Strides count bytes.
struct Plane {
  const Byte* data;
  Offset product, row, column;
};

/// How zero points are stored.
enum class Zeros : int {
  /// They are all 8.
  none,
  exact,
  /// Each nibble is one less, modulo 16.
  less_one,
  /// The ones were taken from the whole word, so a nibble may have borrowed from the next.
  less_ones,
};

/// One layer, as it is stored.
struct Source {
  /// Words of codes lie along K, and words of zero points along N.
  Plane codes, scales, zeros, overall;
  /// What one scale covers.
  int scale_rows, scale_columns;
  /// The bits that turn a word of 8-bit codes into two's complement.
  Word flips;
  Zeros zeros_are;
  /// Words of codes lie along N too, and both kinds hold their even rows first.
  bool is_awq;
  bool overall_divides;
};

struct Params {
  Source from;
  /// The shard: its corner in the source, and its size.
  int first_row, first_k, rows, k;

  Byte* to;
  /// The shard's first row in the result, and the rows to write, with any padding.
  int to_row, to_rows, products, chunks;
  /// As in `PackedForm`.
  int bits, groups, scale_bytes, scales_at, zeros_at, tile_bytes;
  bool has_zeros, has_overall;
  Offset overall_at, product_bytes;
};

struct alignas(16) Quad {
  Word of[4];
};

/// Its first `bits`, at any alignment. No other byte is read.
ANYWHERE Word load_bits(const Byte* at, int bits = 32) {
  Word word = 0;
  for (int i = 0; i < 4; ++i) word |= 8 * i < bits ? Word{at[i]} << 8 * i : 0;
  return bits >= 32 ? word : word & ((1U << (bits > 0 ? bits : 0)) - 1);
}

ANYWHERE int nibble_shift(const Source& from, int row) {
  return 4 * (from.is_awq ? row % 2 * 4 + row / 2 % 4 : row % 8);
}

/// Fills `words` with `count` codes from `k` on, in their order, and then with zero bits.
template <int kBits>
ANYWHERE void load_codes(Word* words, const Source& from, int product, int row, int k, int count) {
  constexpr int kWords = kTileDepth * kBits / 32;
  const Plane& x = from.codes;
  const Byte* at = x.data + product * x.product;
  const bool is_plain =
      count >= kTileDepth && (reinterpret_cast<Offset>(at) | x.row | x.column) % 4 == 0;
  if (kBits == 4 && from.is_awq) {
    const int shift = nibble_shift(from, row);
    at += row / 8 * x.row + shift / 8 + k * x.column;
    for (int i = 0; i < kWords; ++i) {
      words[i] = 0;
      for (int j = 0; j < 8; ++j, at += x.column) {
        if (8 * i + j < count) words[i] |= (Word{*at} >> shift % 8 & 15) << 4 * j;
      }
    }
    return;
  }
  at += row * x.row + k / (32 / kBits) * x.column;
  if (is_plain) {
    for (int i = 0; i < kWords; ++i) words[i] = *reinterpret_cast<const Word*>(at + i * x.column);
  } else {
    for (int i = 0; i < kWords; ++i)
      words[i] = load_bits(at + i * x.column, count * kBits - 32 * i);
  }
}

/// Exchanges the bits of `x` under `mask << shift` with those of `y` under `mask`.
ANYWHERE void exchange(Word& x, Word& y, int shift, Word mask) {
  const Word differing = ((x >> shift) ^ y) & mask;
  x ^= differing << shift;
  y ^= differing;
}

/// Word i of a run of 32 has pair i of each lane. Afterwards, a word has the four pairs of one.
ANYWHERE void store_nibbles(Quad* to, Word* words) {
  Quad lanes[4];
  for (int run = 0; run < 4; ++run) {
    Word* x = words + 4 * run;
    exchange(x[0], x[1], 4, 0x0f0f0f0f);
    exchange(x[2], x[3], 4, 0x0f0f0f0f);
    exchange(x[0], x[2], 8, 0x00ff00ff);
    exchange(x[1], x[3], 8, 0x00ff00ff);
    exchange(x[0], x[1], 16, 0x0000ffff);
    exchange(x[2], x[3], 16, 0x0000ffff);
    for (int lane = 0; lane < 4; ++lane) lanes[lane].of[run] = x[lane % 2 * 2 + lane / 2];
  }
  for (int lane = 0; lane < 4; ++lane) to[lane] = lanes[lane];
}

ANYWHERE void store_bytes(Quad* to, Word* words, Word flips) {
  Quad lanes[8];
  for (int i = 0; i < 16; ++i) {
    Word* x = words + i / 2 * 4 + i % 2;
    exchange(x[0], x[2], 16, 0x0000ffff);
    lanes[i % 2 * 4 + i / 8].of[i / 2 % 4] = x[0] ^ flips;
    lanes[i % 2 * 4 + 2 + i / 8].of[i / 2 % 4] = x[2] ^ flips;
  }
  for (int i = 0; i < 8; ++i) to[i] = lanes[i];
}

ANYWHERE Byte zero_point(const Source& from, int product, int row, int group) {
  const Plane& x = from.zeros;
  if (from.zeros_are == Zeros::none) return 8;
  const Word word = load_bits(x.data + product * x.product + row / 8 * x.row + group * x.column);
  const Word sum = word + (from.zeros_are == Zeros::less_ones ? 0x11111111 : 0);
  return ((sum >> nibble_shift(from, row)) + (from.zeros_are == Zeros::less_one ? 1 : 0)) & 15;
}

ANYWHERE float overall_scale(const Source& from, int product) {
  float scale = 0;
  const Byte* at = from.overall.data + product * from.overall.product;
  for (int i = 0; i < 4; ++i) reinterpret_cast<Byte*>(&scale)[i] = at[i];
  return from.overall_divides ? 1 / scale : scale;
}

/// `row` counts from the shard's first.
template <int kBits>
ANYWHERE void pack_row(const Params& p, int product, int chunk, int row) {
  const Source& from = p.from;
  const int from_row = p.first_row + row, first_k = p.first_k + chunk * kTileDepth;
  const int left = p.k - chunk * kTileDepth;
  const int count = row >= p.rows ? 0 : left < kTileDepth ? left : kTileDepth;
  const int to_row = p.to_row + row, in_tile = to_row % kTileRows;
  Byte* const matrix = p.to + product * p.product_bytes;
  Byte* const tile = matrix + (Offset{to_row / kTileRows} * p.chunks + chunk) * p.tile_bytes;

  Word words[kTileDepth * kBits / 32];
  load_codes<kBits>(words, from, product, from_row, first_k, count);
  Quad* const codes = reinterpret_cast<Quad*>(tile + in_tile * sizeof(words));
  kBits == 4 ? store_nibbles(codes, words) : store_bytes(codes, words, from.flips);

  const Byte* const scales = from.scales.data + product * from.scales.product +
                             from_row / from.scale_rows * from.scales.row;
  for (int i = 0, k = 0, step = kTileDepth / p.groups; i < p.groups; ++i, k += step) {
    const int group = (first_k + k) / from.scale_columns, entry = in_tile * p.groups + i;
    for (int j = 0; j < p.scale_bytes; ++j) {
      tile[p.scales_at + entry * p.scale_bytes + j] =
          k < count ? scales[group * from.scales.column + j] : 0;
    }
    if (p.has_zeros) {
      tile[p.zeros_at + entry] = k < count ? zero_point(from, product, from_row, group) : 0;
    }
  }
  if (p.has_overall && chunk == 0) {
    reinterpret_cast<float*>(matrix + p.overall_at)[to_row] =
        count > 0 ? overall_scale(from, product) : 0;
  }
}

ANYWHERE void pack_row(const Params& p, int product, int chunk, int row) {
  p.bits == 4 ? pack_row<4>(p, product, chunk, row) : pack_row<8>(p, product, chunk, row);
}

}  // namespace gemmsmith::packer
