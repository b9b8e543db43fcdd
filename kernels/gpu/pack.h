// Moves a piece of one tile from a checkpoint's tensors to the packed form, which
// src/core/packing.h describes. The host's threads and a GPU's run the same code.
#pragma once

// On a GPU, arrays stay in registers only if every loop over them is unrolled.
#ifdef DEVICE
#define ANYWHERE DEVICE
#define UNROLLED _Pragma("unroll") for
#else
#define ANYWHERE inline
#define UNROLLED for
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
  /// Those rows, or for AWQ the runs of 8 of the source's rows that they touch.
  int pieces;
  /// As in `PackedForm`.
  int bits, group, groups, scale_bytes, scales_at, zeros_at, tile_bytes;
  bool has_zeros, has_overall;
  Offset overall_at, product_bytes;
};

struct alignas(16) Quad {
  Word of[4];
};

/// At any alignment.
ANYWHERE Word load_word(const Byte* at) {
  if ((reinterpret_cast<Offset>(at) & 3) == 0) return *reinterpret_cast<const Word*>(at);
  return Word{at[0]} | Word{at[1]} << 8 | Word{at[2]} << 16 | Word{at[3]} << 24;
}

/// Its first `bits`. No other byte is read.
ANYWHERE Word load_bits(const Byte* at, int bits) {
  Word word = 0;
  for (int i = 0; i < 4; ++i) word |= 8 * i < bits ? Word{at[i]} << 8 * i : 0;
  return bits >= 32 ? word : word & ((1U << (bits > 0 ? bits : 0)) - 1);
}

/// The place of a row in a word that lies along N.
ANYWHERE int nibble_of(bool is_awq, int row) {
  return is_awq ? row % 2 * 4 + row / 2 % 4 : row % 8;
}

/// Exchanges the bits of `x` under `mask << shift` with those of `y` under `mask`.
ANYWHERE void exchange(Quad& x, Quad& y, int shift, Word mask) {
  for (int i = 0; i < 4; ++i) {
    const Word differing = ((x.of[i] >> shift) ^ y.of[i]) & mask;
    x.of[i] ^= differing << shift;
    y.of[i] ^= differing;
  }
}

/// One row of a chunk is four runs of 32 codes. Quad i has word i of each run, so that one vector
/// instruction serves all four.
template <int kBits>
struct Codes {
  Quad quads[kBits];

  /// In the order of K.
  ANYWHERE Word& word(int i) { return quads[i % kBits].of[i / kBits]; }
};

/// The codes of a row's chunk that exist. Zero bits follow them.
ANYWHERE int count_of(const Params& p, int chunk, int row) {
  const int left = p.k - chunk * kTileDepth;
  return row >= p.rows ? 0 : left < kTileDepth ? left : kTileDepth;
}

template <int kBits>
ANYWHERE Codes<kBits> load_codes(const Params& p, int product, int chunk, int row) {
  const Plane& x = p.from.codes;
  const int k = p.first_k + chunk * kTileDepth, count = count_of(p, chunk, row);
  const Byte* at =
      x.data + product * x.product + (p.first_row + row) * x.row + k / (32 / kBits) * x.column;
  Codes<kBits> codes;
  if (count == kTileDepth && x.column == 4 && reinterpret_cast<Offset>(at) % sizeof(Quad) == 0) {
    UNROLLED (int i = 0; i < kBits; ++i) {
      const Quad quad = reinterpret_cast<const Quad*>(at)[i];
      UNROLLED (int j = 0; j < 4; ++j) codes.word(4 * i + j) = quad.of[j];
    }
  } else if (count == kTileDepth && ((reinterpret_cast<Offset>(at) | x.column) & 3) == 0) {
    UNROLLED (int i = 0; i < 4 * kBits; ++i) {
      codes.word(i) = *reinterpret_cast<const Word*>(at + i * x.column);
    }
  } else {
    UNROLLED (int i = 0; i < 4 * kBits; ++i) {
      codes.word(i) = load_bits(at + i * x.column, count * kBits - 32 * i);
    }
  }
  return codes;
}

/// AWQ's codes for the 8 rows that share its words, from the source's row `8 * octet`. Quad i of
/// theirs is one square of 8 by 8 nibbles in each run.
ANYWHERE void load_squares(Quad (&rows)[8], const Params& p, int product, int chunk, int octet,
                           int i) {
  const Plane& x = p.from.codes;
  const int first = chunk * kTileDepth + 8 * i;
  const Byte* at = x.data + product * x.product + octet * x.row;
  UNROLLED (int j = 0; j < 32; ++j) {
    const int k = first + j / 8 * 32 + j % 8;
    rows[j % 8].of[j / 8] = k < p.k ? load_word(at + (p.first_k + k) * x.column) : 0;
  }
  for (int j = 0; j < 4; ++j) exchange(rows[2 * j], rows[2 * j + 1], 4, 0x0f0f0f0f);
  for (int j = 0; j < 4; ++j) exchange(rows[j + (j & 2)], rows[j + (j & 2) + 2], 8, 0x00ff00ff);
  for (int j = 0; j < 4; ++j) exchange(rows[j], rows[j + 4], 16, 0x0000ffff);
}

/// Word i of a run has pair i of each lane. Afterwards, a word has the four pairs of one.
ANYWHERE void store_codes(Quad* to, Codes<4> codes, Word /*flips*/) {
  Quad* x = codes.quads;
  for (int i = 0; i < 4; i += 2) exchange(x[i], x[i + 1], 4, 0x0f0f0f0f);
  for (int i = 0; i < 2; ++i) exchange(x[i], x[i + 2], 8, 0x00ff00ff);
  for (int i = 0; i < 4; i += 2) exchange(x[i], x[i + 1], 16, 0x0000ffff);
  for (int lane = 0; lane < 4; ++lane) to[lane] = x[lane % 2 * 2 + lane / 2];
}

ANYWHERE void store_codes(Quad* to, Codes<8> codes, Word flips) {
  Quad* x = codes.quads;
  for (int i = 0; i < 4; ++i) exchange(x[i + (i & 2)], x[i + (i & 2) + 2], 16, 0x0000ffff);
  for (int i = 0; i < 8; ++i) {
    const int lane = i / 2, own = lane % 2 * 2 + lane / 2;
    Quad quad;
    for (int j = 0; j < 4; ++j) quad.of[j] = x[own + j % 2 * 4].of[i % 2 * 2 + j / 2] ^ flips;
    to[i] = quad;
  }
}

ANYWHERE Byte zero_point(const Source& from, int product, int row, int group) {
  const Plane& x = from.zeros;
  if (from.zeros_are == Zeros::none) return 8;
  const Word word = load_word(x.data + product * x.product + row / 8 * x.row + group * x.column);
  const Word sum = word + (from.zeros_are == Zeros::less_ones ? 0x11111111 : 0);
  return ((sum >> 4 * nibble_of(from.is_awq, row)) + (from.zeros_are == Zeros::less_one ? 1 : 0)) &
         15;
}

ANYWHERE float overall_scale(const Source& from, int product) {
  float scale = 0;
  const Byte* at = from.overall.data + product * from.overall.product;
  for (int i = 0; i < 4; ++i) reinterpret_cast<Byte*>(&scale)[i] = at[i];
  return from.overall_divides ? 1 / scale : scale;
}

template <int kBytes>
ANYWHERE void copy_bytes(Byte* to, const Byte* from, bool exists) {
  Byte bytes[kBytes];
  for (int i = 0; i < kBytes; ++i) bytes[i] = exists ? from[i] : 0;
  for (int i = 0; i < kBytes; ++i) to[i] = bytes[i];
}

/// `row` counts from the shard's first.
template <int kBits>
ANYWHERE void store_row(const Params& p, int product, int chunk, int row, const Codes<kBits>& x) {
  const Source& from = p.from;
  const Word from_row = p.first_row + row, to_row = p.to_row + row, in_tile = to_row % kTileRows;
  const int count = count_of(p, chunk, row);
  Byte* const matrix = p.to + product * p.product_bytes;
  Byte* const tile = matrix + (Offset{to_row / kTileRows} * p.chunks + chunk) * p.tile_bytes;
  store_codes(reinterpret_cast<Quad*>(tile + in_tile * sizeof(x)), x, from.flips);

  const Byte* const scales = from.scales.data + product * from.scales.product +
                             from_row / from.scale_rows * from.scales.row;
  const Word first_k = p.first_k + chunk * kTileDepth, covered = from.scale_columns;
  Word group = first_k / covered, within = first_k % covered, entry = in_tile * p.groups;
  for (int k = 0; k < kTileDepth; k += p.group, ++entry) {
    Byte* const to = tile + p.scales_at + entry * p.scale_bytes;
    const Byte* const scale = scales + group * from.scales.column;
    p.scale_bytes == 1   ? copy_bytes<1>(to, scale, k < count)
    : p.scale_bytes == 2 ? copy_bytes<2>(to, scale, k < count)
                         : copy_bytes<4>(to, scale, k < count);
    if (p.has_zeros) {
      tile[p.zeros_at + entry] = k < count ? zero_point(from, product, from_row, group) : 0;
    }
    if ((within += p.group) == covered) ++group, within = 0;
  }
  if (p.has_overall && chunk == 0) {
    reinterpret_cast<float*>(matrix + p.overall_at)[to_row] =
        count > 0 ? overall_scale(from, product) : 0;
  }
}

ANYWHERE void pack_row(const Params& p, int product, int chunk, int row) {
  p.bits == 4 ? store_row(p, product, chunk, row, load_codes<4>(p, product, chunk, row))
              : store_row(p, product, chunk, row, load_codes<8>(p, product, chunk, row));
}

/// `index` counts from the octet that holds the shard's first row.
ANYWHERE void pack_octet(const Params& p, int product, int chunk, int index) {
  const int octet = p.first_row / 8 + index, first = 8 * octet - p.first_row;
  const auto is_wanted = [&](int row) { return row >= 0 && row < p.to_rows; };
  Quad squares[4][8] = {};
  UNROLLED (int i = 0; i < 4; ++i) {
    if (first < p.rows) load_squares(squares[i], p, product, chunk, octet, i);
  }
  UNROLLED (int j = 0; j < 8; ++j) {
    const int at = nibble_of(true, j);
    const Codes<4> codes{{squares[0][at], squares[1][at], squares[2][at], squares[3][at]}};
    if (is_wanted(first + j)) store_row(p, product, chunk, first + j, codes);
  }
}

ANYWHERE void pack_piece(const Params& p, int product, int chunk, int piece) {
  p.from.is_awq ? pack_octet(p, product, chunk, piece) : pack_row(p, product, chunk, piece);
}

}  // namespace gemmsmith::packer
