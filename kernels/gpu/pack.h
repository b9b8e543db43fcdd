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
  /// Those rows. For AWQ, four to each run of 8 of the source's rows that they touch.
  int pieces;
  /// The pieces of a chunk that are taken before the next chunk's, to keep both sides in order.
  int band;
  /// As in `PackedForm`.
  int bits, group, groups, scale_bytes, scales_at, zeros_at, tile_bytes;
  bool has_zeros, has_overall;
  Offset overall_at, product_bytes;
  /// On a GPU, the blocks of earlier launches. No memory holds the tiles that would overflow this.
  Word first_block;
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
ANYWHERE int place_in_word(bool is_awq, int row) {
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

/// Word i of a run has pair i of each lane. Afterwards, a word has the four pairs of one.
ANYWHERE void store_codes(Quad* to, Codes<4> codes, Word /*flips*/) {
  Quad* x = codes.quads;
  for (int i = 0; i < 2; ++i) exchange(x[i], x[i + 2], 4, 0x0f0f0f0f);
  for (int i = 0; i < 4; i += 2) exchange(x[i], x[i + 1], 8, 0x00ff00ff);
  for (int i = 0; i < 2; ++i) exchange(x[i], x[i + 2], 16, 0x0000ffff);
  for (int lane = 0; lane < 4; ++lane) to[lane] = x[lane];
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

/// One lane's quarter of the 8 rows that share AWQ's words, from the source's row `8 * octet`. Its
/// 8 words of each run are a square of nibbles, which is transposed.
ANYWHERE void load_quarters(Quad (&rows)[8], const Params& p, int product, int chunk, int octet,
                            int lane) {
  const Plane& x = p.from.codes;
  const int first = chunk * kTileDepth + 2 * lane;
  const Byte* at = x.data + product * x.product + octet * x.row + (p.first_k + first) * x.column;
  const auto k_of = [](int i) { return i / 8 * 32 + i % 2 * 16 + i / 2 % 2 * 8 + i / 4 % 2; };
  if (count_of(p, chunk, 0) == kTileDepth && ((reinterpret_cast<Offset>(at) | x.column) & 3) == 0) {
    UNROLLED (int i = 0; i < 32; ++i) {
      rows[i % 8].of[i / 8] = *reinterpret_cast<const Word*>(at + k_of(i) * x.column);
    }
  } else {
    UNROLLED (int i = 0; i < 32; ++i) {
      rows[i % 8].of[i / 8] = load_bits(at + k_of(i) * x.column, first + k_of(i) < p.k ? 32 : 0);
    }
  }
  for (int j = 0; j < 4; ++j) exchange(rows[2 * j], rows[2 * j + 1], 4, 0x0f0f0f0f);
  for (int j = 0; j < 4; ++j) exchange(rows[j + (j & 2)], rows[j + (j & 2) + 2], 8, 0x00ff00ff);
  for (int j = 0; j < 4; ++j) exchange(rows[j], rows[j + 4], 16, 0x0000ffff);
}

ANYWHERE Byte zero_point(const Source& from, int product, int row, int group) {
  const Plane& x = from.zeros;
  if (from.zeros_are == Zeros::none) return 8;
  const Word word = load_word(x.data + product * x.product + row / 8 * x.row + group * x.column);
  const Word sum = word + (from.zeros_are == Zeros::less_ones ? 0x11111111 : 0);
  return ((sum >> 4 * place_in_word(from.is_awq, row)) +
          (from.zeros_are == Zeros::less_one ? 1 : 0)) &
         15;
}

ANYWHERE float overall_scale(const Source& from, int product) {
  float scale = 0;
  const Byte* at = from.overall.data + product * from.overall.product;
  for (int i = 0; i < 4; ++i) reinterpret_cast<Byte*>(&scale)[i] = at[i];
  return from.overall_divides ? 1 / scale : scale;
}

/// A power of two of bytes, to a multiple of it. They move at once if they come from one too.
template <int kMost = 16>
ANYWHERE void copy_bytes(Byte* to, const Byte* from, int bytes) {
  struct alignas(kMost) Run {
    Byte bytes[kMost];
  };
  if constexpr (kMost == 1) {
    for (int i = 0; i < bytes; ++i) to[i] = from[i];
  } else if (bytes == kMost && reinterpret_cast<Offset>(from) % kMost == 0) {
    *reinterpret_cast<Run*>(to) = *reinterpret_cast<const Run*>(from);
  } else {
    copy_bytes<kMost / 2>(to, from, bytes);
  }
}

/// Where a chunk of one of the shard's rows goes.
struct Place {
  ANYWHERE Place(const Params& p, int product, int chunk, int row)
      : matrix(p.to + product * p.product_bytes),
        tile(matrix + (Offset{Word(p.to_row + row) / kTileRows} * p.chunks + chunk) * p.tile_bytes),
        in_tile(Word(p.to_row + row) % kTileRows) {}

  template <int kBits>
  [[nodiscard]] ANYWHERE Quad* codes() const {
    return reinterpret_cast<Quad*>(tile + in_tile * sizeof(Codes<kBits>));
  }

  Byte *matrix, *tile;
  Word in_tile;
};

/// With their zero points, and any overall scale. `row` counts from the shard's first.
ANYWHERE void pack_scales(const Params& p, int product, int chunk, int row) {
  const Source& from = p.from;
  const Place place(p, product, chunk, row);
  const int count = count_of(p, chunk, row), size = p.scale_bytes;
  const Word from_row = p.first_row + row, entry = place.in_tile * p.groups;
  const Word first_k = p.first_k + chunk * kTileDepth, covered = from.scale_columns;
  const Byte* const scales =
      from.scales.data + product * from.scales.product +
      (from.scale_rows > 1 ? from_row / from.scale_rows : from_row) * from.scales.row;
  Byte* const to = place.tile + p.scales_at + entry * size;
  Word group = first_k / covered, within = first_k % covered;
  if (p.has_overall && chunk == 0) {
    reinterpret_cast<float*>(place.matrix + p.overall_at)[p.to_row + row] =
        count > 0 ? overall_scale(from, product) : 0;
  }
  if (count == kTileDepth && !p.has_zeros && from.scale_columns == p.group &&
      from.scales.column == size) {
    return copy_bytes(to, scales + group * size, p.groups * size);
  }
  for (int i = 0; i < p.groups; ++i) {
    const bool exists = i * p.group < count;
    if (exists) copy_bytes<4>(to + i * size, scales + group * from.scales.column, size);
    for (int j = 0; !exists && j < size; ++j) to[i * size + j] = 0;
    if (p.has_zeros) {
      place.tile[p.zeros_at + entry + i] = exists ? zero_point(from, product, from_row, group) : 0;
    }
    if ((within += p.group) == covered) ++group, within = 0;
  }
}

template <int kBits>
ANYWHERE void pack_row(const Params& p, int product, int chunk, int row) {
  const Codes<kBits> codes = load_codes<kBits>(p, product, chunk, row);
  // Where the codes leave registers for it, the scales are loaded while they are on their way.
  if (kBits == 4) pack_scales(p, product, chunk, row);
  store_codes(Place(p, product, chunk, row).codes<kBits>(), codes, p.from.flips);
  if (kBits == 8) pack_scales(p, product, chunk, row);
}

/// A piece of AWQ is one lane's quarter of 8 rows, and the scales of two of them. Pieces count from
/// the 8 that hold the shard's first row.
ANYWHERE void pack_quarters(const Params& p, int product, int chunk, int piece) {
  const int octet = p.first_row / 8 + piece / 4, lane = piece % 4, first = 8 * octet - p.first_row;
  const auto is_wanted = [&](int row) { return row >= 0 && row < p.to_rows; };
  Quad rows[8] = {};
  if (first < p.rows) load_quarters(rows, p, product, chunk, octet, lane);
  UNROLLED (int j = 0; j < 8; ++j) {
    if (!is_wanted(first + j)) continue;
    Place(p, product, chunk, first + j).codes<4>()[lane] = rows[place_in_word(true, j)];
  }
  for (int row = first + lane; row < first + 8; row += 4) {
    if (is_wanted(row)) pack_scales(p, product, chunk, row);
  }
}

ANYWHERE void pack_piece(const Params& p, int product, int chunk, int piece) {
  p.from.is_awq ? pack_quarters(p, product, chunk, piece)
  : p.bits == 4 ? pack_row<4>(p, product, chunk, piece)
                : pack_row<8>(p, product, chunk, piece);
}

}  // namespace gemmsmith::packer
