// A dot product in FP64, with a bound on how far a right kernel's may be from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace gemmsmith::harness {

/// How a kernel forms and adds its products.
enum class Arithmetic {
  exact,         ///< In integers.
  fp32,          ///< Each addition is rounded or truncated to FP32.
  tf32,          ///< The same, with inputs truncated to 10 bits of mantissa.
  bf16_weights,  ///< Or with packed weights rounded to bf16,
  f16_weights,   ///< or to f16.
  fp8_promoted,  ///< A tensor core sums each block in 14 bits, and blocks are added in FP32.
  fp8_fast,      ///< All of K is summed in those 14 bits.
};

/// Up to 128 neighbouring products, with their scales applied.
struct Block {
  std::int64_t terms = 0;
  double sum = 0;
  /// The sum of their magnitudes, and a bound on the largest.
  double magnitude = 0, top = 0;
};

class Sum {
 public:
  void add(const Block& block) {
    terms_ += static_cast<double>(block.terms);
    value_ += block.sum;
    magnitude_ += block.magnitude;
    largest_block_ = std::max(largest_block_, block.magnitude);
    lowest_ = std::min(lowest_, value_);
    highest_ = std::max(highest_, value_);
    block_truncation_ += truncation(block);
  }

  [[nodiscard]] double value() const { return value_; }

  [[nodiscard]] double error(Arithmetic arithmetic) const {
    // No sum over a run of K is larger than this, however K is split, and each addition loses less
    // than the last bit of such a sum. Sixteen more steps cover adding up splits and scaling.
    const double reach = swing() + 2 * largest_block_;
    const double fp32 = (terms_ + 16) * 0x1p-23 * reach;
    switch (arithmetic) {
      case Arithmetic::exact:
        return 0;
      case Arithmetic::fp32:
        return fp32;
      case Arithmetic::tf32:
        return fp32 + 2 * 0x1p-10 * magnitude_;
      case Arithmetic::bf16_weights:
        return fp32 + 0x1p-8 * magnitude_;
      case Arithmetic::f16_weights:
        return fp32 + 0x1p-11 * magnitude_;
      case Arithmetic::fp8_promoted:
        return fp32 + block_truncation_;
      default:
        return fp32 + block_truncation_ + running_truncation();
    }
  }

 private:
  // Hopper's FP8 tensor core aligns 32 products and the running sum to the largest of them, and
  // drops what lies below this share of it. The worst case would hide real faults, so these bounds
  // let the losses of opposite signs cancel, as they do on any data that was not built to fail.
  static constexpr double kFp8Unit = 0x1p-13;
  static constexpr double kFp8Step = 32;

  // Units that `terms` truncations lose: a random walk, and a drift as far as their signs agree.
  static double units_lost(double terms, double agreement) {
    return std::min(terms, 4 * std::sqrt(terms)) + terms * agreement;
  }

  static double truncation(const Block& block) {
    if (block.magnitude == 0) return 0;
    const auto terms = static_cast<double>(block.terms);
    const double sum = std::abs(block.sum);
    const double largest = std::max(std::min(block.top, block.magnitude), sum);
    return kFp8Unit * (4 * block.magnitude + largest * units_lost(terms, sum / block.magnitude));
  }

  [[nodiscard]] double running_truncation() const {
    if (magnitude_ == 0) return 0;
    return kFp8Unit * swing() * (units_lost(terms_, swing() / magnitude_) + terms_ / kFp8Step);
  }

  [[nodiscard]] double swing() const { return highest_ - lowest_; }

  double terms_ = 0, value_ = 0, magnitude_ = 0, largest_block_ = 0;
  /// The extremes of the running sum.
  double lowest_ = 0, highest_ = 0;
  double block_truncation_ = 0;
};

}  // namespace gemmsmith::harness
