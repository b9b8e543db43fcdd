// RMSNorm and LayerNorm. A piece is a row.
//
// The emitter also gives Weight, Bias, kWeighted, kOffsetsWeight, kBiased, kResidual,
// kSecondResidual, kCentered, and kWhole if the host has seen that every unit can be moved as a
// whole.
#pragma once

#include "gpu/pieces.cuh"

namespace gemmsmith::pieces {

constexpr bool kQuantized = sizeof(Out) == 1;
constexpr bool kRowScales = kQuantized && !kOneScale && !kBlockScales;
/// A row too long for the registers is read again for each step, and written only in the last.
constexpr bool kHeld = kRounds == 1;

/// A thread's share of a row, whose results have type T. Element j of its unit i is at (i, j).
template <class T>
class Row : public Piece {
 public:
  /// The wait for the previous kernel comes after all that can be done without it. Any further
  /// wait returns at once.
  DEVICE Row(const NormParams& p, i64 turn, bool again)
      : Piece(p.pieces, turn), p_(p), again_(again) {
    if (kGivenScale) prefetch_to_l2(p.pieces.scale);
    if (!p.static_weights) follow_previous_kernel(false);
    if (kHeld) load_weights();
    follow_previous_kernel(false);
  }

  DEVICE void hold() {
    if (kHeld) load_round();
  }

  /// Finds the mean and the variance. With `kCovers`, returns the largest magnitude of the results.
  template <bool kCovers>
  DEVICE float take_statistics() {
    if constexpr (kCentered) {
      Total total;
      const auto add = [&](float sum, int i, int j) INLINED { return sum + h(i, j); };
      each_round([&]() INLINED { fold(total, add); });
      combine_threads<kHolders>(again_, total);
      mean_ = __fdiv_rn(total.value, kK);
    }
    // With no bias, the largest result comes from the largest `weighted`. One barrier finds both.
    constexpr bool kCoversEarly = kCovers && !kBiased;
    Total squares;
    Largest largest;
    each_round([&]() INLINED {
      fold(squares, [&](float sum, int i, int j) INLINED {
        const float x = centered(i, j);
        return __fmaf_rn(x, x, sum);
      });
      if constexpr (kCoversEarly) {
        fold(largest,
             [&](float top, int i, int j) INLINED { return cover(T{}, top, weighted(i, j)); });
      }
    });
    if constexpr (kCoversEarly) {
      combine_threads<kHolders, 1>(again_, squares, largest);
    } else {
      combine_threads<kHolders, 1>(again_, squares);
    }
    factor_ = op::reciprocal_root(__fmaf_rn(squares.value, 1.f / kK, p_.eps));
    if constexpr (kCovers && kBiased) return largest_in_threads<kHolders>(own_largest(0), again_);
    return cover(T{}, 0, largest.value * factor_);
  }

  /// Of this thread's results.
  DEVICE float own_largest(float so_far) {
    each_round([&]() INLINED { so_far = larger_magnitude(so_far, largest_in_round()); });
    return so_far;
  }

  DEVICE void store_sum() const {
    if (!kResidual || !Team::writes_sums()) return;
    unrolled<kUnits>([&](int i) INLINED {
      store(i, Unit<In>::rounded([&](int j) INLINED { return h(i, j); }), p_.sum, kWhole);
    });
  }

  /// `scale` is the row's or the tensor's, if it has one.
  DEVICE void store_results(float scale) {
    each_round([&]() INLINED {
      if (!kHeld) store_sum();
      if constexpr (kBlockScales) {
        scale = computed_scale<T>(largest_in_threads<kSharers>(largest_in_round()));
        store_scale(scale);
      }
      const float inverse = kQuantized ? __frcp_rn(scale) : 1;
      unrolled<kUnits>([&](int i) INLINED {
        const auto scaled = [&](int j) INLINED { return result(i, j) * inverse; };
        store(i, Unit<T>::rounded(scaled), p_.y, kWhole);
      });
    });
  }

 private:
  DEVICE void load_weights() {
    if (kWeighted) load(weight_, {p_.weight, 0}, kWhole);
    if (kBiased) load(bias_, {p_.bias, 0}, kWhole);
  }

  /// All loads are under way before the first is used.
  DEVICE void load_round() {
    load(x_, p_.x, kWhole);
    if (kResidual) load(residual_, p_.residual, kWhole);
    if (kSecondResidual) load(second_, p_.second_residual, kWhole);
    if (!kHeld) load_weights();
  }

  DEVICE void each_round(const auto& body) {
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      start_round(round);
      if (!kHeld) load_round();
      body();
    }
  }

  /// Folds each unit from 0, by `step(value, i, j)`, and has `all` take what that gives.
  static DEVICE void fold(auto& all, const auto& step) {
    unrolled<kUnits>([&](int i) INLINED {
      float value = 0;
#pragma unroll
      for (int j = 0; j < kUnit; ++j) value = step(value, i, j);
      all.take(value);
    });
  }

  DEVICE float largest_in_round() const {
    Largest largest;
    fold(largest, [&](float top, int i, int j) INLINED { return cover(T{}, top, result(i, j)); });
    return largest.value;
  }

  DEVICE float h(int i, int j) const {
    const float sum = kResidual ? x_[i][j] + residual_[i][j] : x_[i][j];
    return kSecondResidual ? sum + second_[i][j] : sum;
  }
  /// Past the matrix's edge, this and the next two are 0 unless the row's factor is not finite.
  DEVICE float centered(int i, int j) const {
    if (!kCentered) return h(i, j);
    return (kWhole ? 0 : j) < room(i) ? h(i, j) - mean_ : 0;
  }
  DEVICE float weighted(int i, int j) const {
    if (!kWeighted) return centered(i, j);
    return centered(i, j) * (kOffsetsWeight ? p_.weight_offset + weight_[i][j] : weight_[i][j]);
  }
  DEVICE float result(int i, int j) const {
    return kBiased ? __fmaf_rn(weighted(i, j), factor_, bias_[i][j]) : weighted(i, j) * factor_;
  }

  const NormParams& p_;
  bool again_;
  float mean_, factor_;
  Unit<In> x_[kUnits], residual_[kUnits], second_[kUnits];
  Unit<Weight> weight_[kUnits];
  Unit<Bias> bias_[kUnits];
};

// Both kernels release the next one before they wait. A product that follows can then load its
// weights while the product before the norm still runs.

/// It writes neither y nor the sum, so the second kernel finds the same inputs even in place.
template <class T = Out>
DEVICE void measure(const NormParams& p) {
  if (p.pieces.release_next) release_next_kernel();
  measure_tensor(p.pieces, [&](i64 turn, float so_far) INLINED {
    Row<T> row(p, turn, true);
    row.hold();
    row.template take_statistics<false>();
    // With an eps of 0, a row past the last would give NaN.
    return row.has_row(0) ? row.own_largest(so_far) : so_far;
  });
}

template <class T = Out>
DEVICE void normalize(const NormParams& p) {
  if (p.pieces.release_next) release_next_kernel();
  float scale = 1;
  i64 turn = Team::index();
#pragma unroll 1
  do {
    const bool again = turn != Team::index();
    Row<T> row(p, turn, again);
    if constexpr (kOneScale) {
      if (kGivenScale || !again) scale = tensor_scale<T>(p.pieces);
    }
    row.hold();
    if (kHeld) row.store_sum();
    const float largest = row.template take_statistics<kRowScales>();
    if constexpr (kRowScales) {
      scale = computed_scale<T>(largest);
      row.store_scale(scale);
    }
    row.store_results(scale);
  } while ((turn += Team::count()) < p.pieces.turns);
}

}  // namespace gemmsmith::pieces
