// The quantisers. The matrix is cut into pieces, and some threads hold one in their registers
// while they find the scale, so that memory is read once.
//
// The emitter gives In, Out, kK, kOneScale, kGivenScale, and the shape of a piece: kRows rows,
// each taken by kAcross threads in kRounds rounds. A piece has kHolders threads of kUnits units
// each.
#pragma once

#include "gpu/elements.cuh"
#include "gpu/quantize_params.h"

namespace gemmsmith {

constexpr int kUnit = kQuantizerUnit, kPiecesAtOnce = kThreads / kHolders,
              kDown = kHolders / kAcross;
constexpr int kUnitsAcross = kUnits * kDown / kRows, kRoundColumns = kAcross * kUnitsAcross * kUnit;
constexpr int kPiecesAcross = ceil_div(kK, kRounds* kRoundColumns);

/// The largest `value` in each run of `kCount` threads. Past a warp, that run is the whole block.
template <int kCount>
DEVICE float largest_in_threads(float value) {
  value = largest_in_lanes<1, (kCount < 32 ? kCount : 32) / 2>(value);
  if constexpr (kCount > 32) {
    __shared__ float of_warps[kCount / 32];
    __syncthreads();
    if (lane() == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = largest_in_lanes<1, 16>(lane() < kCount / 32 ? of_warps[lane()] : 0);
  }
  return value;
}

/// A thread's share of a piece. Threads past the last piece have empty ones, as their lanes are
/// needed.
class Piece {
 public:
  static DEVICE i64 turns(const QuantizeParams& p) {
    return (p.pieces + kPiecesAtOnce - 1) / kPiecesAtOnce;
  }

  DEVICE Piece(const QuantizeParams& p, i64 turn) : p_(p) {
    const u64 index = turn * kPiecesAtOnce + threadIdx.x / kHolders;
    down_ = index / kPiecesAcross;
    across_ = index % kPiecesAcross;
  }

  DEVICE void load(int round) {
    round_ = round;
    const auto from = [&](int i) {
      return static_cast<const In*>(p_.x) + row(i) * p_.x_stride + column(i);
    };
    if (kK % kUnit == 0 && is_aligned(p_.x, p_.x_stride * sizeof(In), 16)) {
#pragma unroll
      for (int i = 0; i < kUnits; ++i) {
        units_[i] = room(i) > 0 ? *reinterpret_cast<const Unit*>(from(i)) : Unit{};
      }
    } else {
#pragma unroll
      for (int i = 0; i < kUnits; ++i) units_[i] = gather(from(i), room(i));
    }
  }

  DEVICE float largest(float so_far) const {
#pragma unroll
    for (int i = 0; i < kUnits * kUnit; ++i)
      so_far = cover(Out{}, so_far, at(i / kUnit, i % kUnit));
    return so_far;
  }

  DEVICE void store(float inverse) const {
    const bool whole = kK % kUnit == 0 && is_aligned(p_.q, p_.q_stride, kUnit);
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (room(i) <= 0) continue;
      const auto two = [&](int j) { return pack<Out>(at(i, j) * inverse, at(i, j + 1) * inverse); };
      const uint2 bytes{__byte_perm(two(0), two(2), 0x5410), __byte_perm(two(4), two(6), 0x5410)};
      u8* to = static_cast<u8*>(p_.q) + row(i) * p_.q_stride + column(i);
      if (whole) {
        *reinterpret_cast<uint2*>(to) = bytes;
        continue;
      }
#pragma unroll 1
      for (int j = 0; j < min(room(i), kUnit); ++j) to[j] = __byte_perm(bytes.x, bytes.y, j);
    }
  }

  DEVICE void store_scale(float scale) const {
    if (member() == 0 && row(0) < p_.m) {
      p_.scale[down_ * p_.scale_row + across_ * p_.scale_column] = scale;
    }
  }

 private:
  /// Held as words, since elements would take a register each.
  struct alignas(16) Unit {
    u32 words[kUnit * sizeof(In) / 4];
  };

  static DEVICE Unit gather(const In* from, int count) {
    Unit unit{};
#pragma unroll
    for (int j = 0; j < kUnit; ++j) {
      if (j < count) unit.words[j * sizeof(In) / 4] |= to_bits(from[j]) << j * sizeof(In) % 4 * 8;
    }
    return unit;
  }

  static DEVICE int member() { return threadIdx.x % kHolders; }
  DEVICE int row(int i) const {
    return down_ * kRows + member() / kAcross + i / kUnitsAcross * kDown;
  }
  DEVICE int column(int i) const {
    return (across_ * kRounds + round_) * kRoundColumns +
           (i % kUnitsAcross * kAcross + member() % kAcross) * kUnit;
  }
  /// The elements from a unit's first to the end of its row.
  DEVICE int room(int i) const { return row(i) < p_.m ? kK - column(i) : 0; }
  DEVICE float at(int i, int j) const { return element_of<In>(units_[i].words, j); }

  const QuantizeParams& p_;
  int down_, across_, round_ = 0;
  Unit units_[kUnits];
};

/// The first of two kernels for a tensor's scale. It goes backwards, which leaves in L2 what the
/// second reads first.
DEVICE void measure(const QuantizeParams& p) {
  float largest = 0;
#pragma unroll 1
  for (i64 turn = Piece::turns(p) - 1 - blockIdx.x; turn >= 0; turn -= gridDim.x) {
    Piece piece(p, turn);
    piece.load(0);
    largest = piece.largest(largest);
  }
  largest = largest_in_threads<kThreads>(largest);
  if (threadIdx.x == 0) p.maxima[blockIdx.x] = largest;
}

DEVICE float tensor_scale(const QuantizeParams& p) {
  if constexpr (kGivenScale) return *p.scale;
  float largest = 0;
  for (int i = threadIdx.x; i < p.maxima_count; i += kThreads)
    largest = larger_magnitude(largest, p.maxima[i]);
  const float scale = scale_for<Out>(largest_in_threads<kThreads>(largest));
  if (blockIdx.x == 0 && threadIdx.x == 0) *p.scale = scale;
  return scale;
}

DEVICE void quantize(const QuantizeParams& p) {
  float scale = kOneScale ? tensor_scale(p) : 0;
#pragma unroll 1
  for (i64 turn = blockIdx.x; turn < Piece::turns(p); turn += gridDim.x) {
    Piece piece(p, turn);
    // Only a row too long for the registers has a second round, and is read twice.
    float largest = 0;
#pragma unroll 1
    for (int round = kRounds - 1; round >= 0; --round) {
      piece.load(round);
      largest = piece.largest(largest);
    }
    if constexpr (!kOneScale) {
      scale = scale_for<Out>(largest_in_threads<kHolders>(largest));
      piece.store_scale(scale);
    }
    const float inverse = __frcp_rn(scale);
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      if (round > 0) piece.load(round);
      piece.store(inverse);
    }
  }
}

}  // namespace gemmsmith
