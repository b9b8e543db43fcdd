// The quantisers. A piece is what one scale covers, or any part of a tensor that has one scale.
#pragma once

#include "gpu/pieces.cuh"

namespace gemmsmith::pieces {

class HeldPiece : public Piece {
 public:
  DEVICE HeldPiece(const QuantizeParams& p, i64 turn) : Piece(p.pieces, turn), p_(p) {}

  DEVICE void load_round(int round) {
    start_round(round);
    load(x_, p_.x, Unit<In>::suits(p_.x));
  }

  DEVICE float largest(float so_far) const {
#pragma unroll
    for (int i = 0; i < kUnits * kUnit; ++i)
      so_far = cover(Out{}, so_far, x_[i / kUnit][i % kUnit]);
    return so_far;
  }

  DEVICE void store_round(float inverse) const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const auto q = Unit<Out>::rounded([&](int j) INLINED { return x_[i][j] * inverse; });
      store(i, q, p_.q, Unit<Out>::suits(p_.q));
    }
  }

 private:
  const QuantizeParams& p_;
  Unit<In> x_[kUnits];
};

DEVICE void measure(const QuantizeParams& p) {
  join_kernels(p.pieces.release_next);
  measure_tensor(p.pieces, [&](i64 turn, float so_far) INLINED {
    HeldPiece piece(p, turn);
    piece.load_round(0);
    return piece.largest(so_far);
  });
}

DEVICE void quantize(const QuantizeParams& p) {
  join_kernels(p.pieces.release_next);
  float scale = kOneScale ? tensor_scale<Out>(p.pieces) : 0;
#pragma unroll 1
  for (i64 turn = Team::index(); turn < p.pieces.turns; turn += Team::count()) {
    HeldPiece piece(p, turn);
    // Only a row too long for the registers has a second round, and is read twice.
    float largest = 0;
#pragma unroll 1
    for (int round = kRounds - 1; round >= 0; --round) {
      piece.load_round(round);
      largest = piece.largest(largest);
    }
    if constexpr (!kOneScale) {
      scale = computed_scale<Out>(largest_in_threads<kSharers>(largest, turn != Team::index()));
      piece.store_scale(scale);
    }
    const float inverse = __frcp_rn(scale);
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      if (round > 0) piece.load_round(round);
      piece.store_round(inverse);
    }
  }
}

}  // namespace gemmsmith::pieces
