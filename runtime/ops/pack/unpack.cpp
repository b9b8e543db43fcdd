// The values that packed weights stand for.
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/packing.h"
#include "gemmsmith/weights.h"
#include "util/fail.h"
#include "util/parallel.h"

namespace gemmsmith {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A sign, an exponent and a mantissa, whose largest exponent is a number like any other.
double finite_value(std::uint32_t bits, int exponent_bits, int mantissa_bits) {
  const int one = 1 << mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
  const auto mantissa = static_cast<int>(bits % one);
  const auto exponent = static_cast<int>((bits >> mantissa_bits) % (1 << exponent_bits));
  const double size =
      std::ldexp(exponent > 0 ? one + mantissa : 2 * mantissa, exponent - bias - mantissa_bits);
  return (bits >> (exponent_bits + mantissa_bits)) != 0 ? -size : size;
}

double ieee_value(std::uint32_t bits, int exponent_bits, int mantissa_bits) {
  const double finite = finite_value(bits, exponent_bits, mantissa_bits);
  if ((~bits >> mantissa_bits) % (1 << exponent_bits) != 0) return finite;
  return bits % (1 << mantissa_bits) != 0 ? kNan : finite * HUGE_VAL;
}

double e4m3_value(std::uint32_t bits) {
  return bits % 128 == 127 ? kNan : finite_value(bits, 4, 3);
}

double value_of(Code code, std::uint32_t bits) {
  if (code == Code::e2m1) return finite_value(bits, 2, 1);
  if (code == Code::e4m3) return e4m3_value(bits);
  if (code == Code::e5m2) return ieee_value(bits, 5, 2);
  return static_cast<std::int8_t>(bits);
}

double value_of(ScaleType type, std::uint32_t bits) {
  if (type == ScaleType::e8m0) {
    return bits == 255 ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
  }
  if (type == ScaleType::e4m3) return e4m3_value(bits);
  if (type == ScaleType::f16) return ieee_value(bits, 5, 10);
  return ieee_value(bits, 8, type == ScaleType::bf16 ? 7 : 23);
}

class Unpacker {
 public:
  Unpacker(const Packing& packing, std::int64_t n, std::int64_t k, const void* packed)
      : packing_(packing),
        form_(packing),
        n_(n),
        k_(k),
        packed_(static_cast<const std::uint8_t*>(packed)) {
    for (std::uint32_t bits = 0; bits < codes_.size(); ++bits) {
      codes_[bits] = value_of(packing.code, bits);
    }
  }

  void unpack_row(std::int64_t row, float* values) const {
    const double overall =
        form_.has_overall ? scale_at(ScaleType::f32, 4, packed_ + form_.overall_at(n_, k_), row)
                          : 1;
    const std::uint8_t* tile = packed_ + row / PackedForm::kRows * form_.slab_bytes(k_);
    for (std::int64_t k = 0; k < k_; k += PackedForm::kDepth, tile += form_.tile_bytes) {
      unpack_chunk(tile, row % PackedForm::kRows, overall, k_ - k, values + k);
    }
  }

 private:
  static double scale_at(ScaleType type, int size, const std::uint8_t* scales, std::int64_t i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, scales + i * size, size);
    return value_of(type, bits);
  }

  void unpack_chunk(const std::uint8_t* tile, std::int64_t row, double overall, std::int64_t left,
                    float* values) const {
    std::array<double, PackedForm::kDepth / 16> scales{}, zeros{};
    for (int i = 0; i < form_.groups; ++i) {
      const std::int64_t entry = row * form_.groups + i;
      scales[i] =
          overall * scale_at(packing_.scale, form_.scale_bytes, tile + form_.scales_at, entry);
      if (packing_.code == Code::int4) {
        zeros[i] = packing_.zero_points ? tile[form_.zeros_at + entry] : 8;
      }
    }
    const std::uint8_t* codes = tile + row * form_.row_bytes;
    for (int place = 0; place < PackedForm::kDepth; ++place) {
      const int k = form_.element_at(place), group = k / packing_.group, bit = place * form_.bits;
      const double code = codes_[(codes[bit / 8] >> bit % 8) & ((1 << form_.bits) - 1)];
      if (k < left) values[k] = static_cast<float>((code - zeros[group]) * scales[group]);
    }
  }

  Packing packing_;
  PackedForm form_;
  std::int64_t n_, k_;
  const std::uint8_t* packed_;
  std::array<double, 256> codes_{};
};

}  // namespace

void unpack(const Packing& packing, std::int64_t n, std::int64_t k, const void* packed,
            std::span<float> values) {
  if (const std::int64_t bytes = packed_bytes(packing, n, k); bytes > 0 && packed == nullptr) {
    reject("packed is null. Pass its {} bytes.", bytes);
  }
  if (std::ssize(values) != n * k) {
    reject("values has {} elements. Pass n * k, which is {}.", values.size(), n * k);
  }
  const Unpacker unpacker(packing, n, k, packed);
  run_in_parallel(
      n, [&](std::int64_t row) { unpacker.unpack_row(row, values.data() + row * k); },
      PackedForm::kRows);
}

}  // namespace gemmsmith
