#include "harness/random_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "util/math.h"

namespace gemmsmith::harness {
namespace {

// Each is in the order of its enumeration. The types of 4 bits, and e8m0, have no `Type`.
constexpr std::array kCodeTypes{int8, int8, int8, e4m3, e5m2};
constexpr std::array kCodeNames{"I32", "U8", "I8", "F8_E4M3", "F8_E5M2"};
constexpr std::array kDeviations{5.0, 3.0, 48.0, 1.0, 1.0};
constexpr std::array kScaleTypes{f32, bf16, f16, e4m3, int8};
constexpr std::array kScaleNames{"F32", "BF16", "F16", "F8_E4M3", "F8_E8M0"};

constexpr std::array kFp4{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};

auto look_up(const auto& table, auto key) { return table.at(static_cast<std::size_t>(key)); }

int bits_of(Code code) { return code == Code::int4 || code == Code::e2m1 ? 4 : 8; }

// Elements of the codes' tensor in a row, and their bytes.
std::int64_t per_row(Code code, std::int64_t k) {
  return ceil_div(k, code == Code::int4 ? 8 : 8 / bits_of(code));
}
std::int64_t row_bytes(Code code, std::int64_t k) {
  return per_row(code, k) * (code == Code::int4 ? 4 : 1);
}

void put(Bytes& bytes, std::int64_t bit, std::byte value) { bytes[bit / 8] |= value << (bit % 8); }

}  // namespace

StoredWeights StoredMatrix::weights() const {
  const std::int64_t groups = ceil_div(k, packing.group);
  std::vector<StoredTensor> tensors{
      {"weight", look_up(kCodeNames, packing.code), {n, per_row(packing.code, k)}, codes.data()},
      {"weight_scale", look_up(kScaleNames, packing.scale), {n, groups}, scales.data()}};
  if (packing.zero_points) {
    tensors.push_back({"weight_zero_point", "I32", {ceil_div(n, 8), groups}, zeros.data()});
  }
  if (!overall.empty()) tensors.push_back({"weight_scale_2", "F32", {}, overall.data()});
  const bool is_integer = packing.code == Code::int4 || packing.code == Code::int8;
  const std::string weights = fmt::format(
      R"("num_bits": {}, "type": "{}", "group_size": {}, "symmetric": {})", bits_of(packing.code),
      is_integer ? "int" : "float", packing.group, !packing.zero_points);
  return {R"({"config_groups": {"all": {"weights": {)" + weights + "}}}}", {{tensors}}, {}, k};
}

struct RandomWeights::Group {
  std::array<std::byte, 128> codes{};
  std::array<std::byte, 4> scale{};
  std::byte zero{8};
};

float RandomWeights::overall() const {
  const bool is_nvfp4 = packing_.code == Code::e2m1 && packing_.scale == ScaleType::e4m3;
  return is_nvfp4 ? static_cast<float>((1 + Random{key_}.real()) / 64) : 1;
}

// Scales have either sign, and bring the weights near 1.
RandomWeights::Group RandomWeights::group(std::int64_t row, std::int64_t index) const {
  Random random{key_, static_cast<std::uint64_t>(row), static_cast<std::uint64_t>(index)};
  Group x;
  const double scale =
      (0.4 + 1.2 * random.real()) / look_up(kDeviations, packing_.code) / overall();
  if (packing_.scale == ScaleType::e8m0) {
    x.scale[0] = static_cast<std::byte>(127 + std::lround(std::log2(scale)));
  } else {
    encode(look_up(kScaleTypes, packing_.scale), random.pick({scale, -scale}), x.scale.data());
  }
  if (packing_.zero_points) x.zero = static_cast<std::byte>(random.between(0, 15));
  const auto codes = std::span(x.codes).first(packing_.group);
  if (bits_of(packing_.code) == 8) {
    fill_normal(look_up(kCodeTypes, packing_.code), codes, random);
    return x;
  }
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < codes.size(); ++i, bits >>= 4) {
    if (i % 16 == 0) bits = random.next();
    codes[i] = static_cast<std::byte>(bits & 15);
  }
  return x;
}

void RandomWeights::read(std::int64_t row, std::int64_t first_k, std::span<double> values) const {
  for (std::int64_t first = 0; first < std::ssize(values); first += packing_.group) {
    const Group x = group(row, (first_k + first) / packing_.group);
    const double scale =
        overall() * (packing_.scale == ScaleType::e8m0
                         ? std::ldexp(1.0, std::to_integer<int>(x.scale[0]) - 127)
                         : decode(look_up(kScaleTypes, packing_.scale), x.scale.data()));
    for (int i = 0; i < packing_.group && first + i < std::ssize(values); ++i) {
      const int code = std::to_integer<int>(x.codes[i]);
      const double value = packing_.code == Code::int4 ? code - std::to_integer<int>(x.zero)
                           : packing_.code == Code::e2m1
                               ? kFp4[code % 8] * (code < 8 ? 1 : -1)
                               : decode(look_up(kCodeTypes, packing_.code), &x.codes[i]);
      values[first + i] = value * scale;
    }
  }
}

StoredMatrix RandomWeights::stored(std::int64_t n, std::int64_t k) const {
  const std::int64_t groups = ceil_div(k, packing_.group), line = row_bytes(packing_.code, k);
  const int bits = bits_of(packing_.code), size = size_of(look_up(kScaleTypes, packing_.scale));
  StoredMatrix m{packing_,
                 n,
                 k,
                 Bytes(n * line),
                 Bytes(n * groups * size),
                 Bytes(ceil_div(n, 8) * groups * 4),
                 overall() != 1 ? encode_all(f32, std::array<double, 1>{overall()}) : Bytes()};
  for (std::int64_t row = 0; row < n; ++row) {
    for (std::int64_t index = 0; index < groups; ++index) {
      const Group x = group(row, index);
      std::copy_n(x.scale.begin(), size, &m.scales[(row * groups + index) * size]);
      put(m.zeros, (row / 8 * groups + index) * 32 + row % 8 * 4, x.zero);
      for (std::int64_t i = 0, at = index * packing_.group; i < packing_.group && at + i < k; ++i) {
        put(m.codes, 8 * row * line + (at + i) * bits, x.codes[i]);
      }
    }
  }
  return m;
}

// A matrix of one group would pack as whole rows do, so it is drawn as a whole chunk.
void fill_packed(const Problem& p, std::span<std::byte> packed, Random random) {
  Bytes aligned(packed.size());
  if (p.n > 0 && p.k > 0) {
    const Packing& packing = p.packing.value();
    const std::int64_t k = p.k > packing.group ? p.k : 128;
    gemmsmith::pack(RandomWeights(packing, random).stored(p.n, k).weights(), aligned.data());
  }
  std::ranges::copy(aligned, packed.begin());
}

}  // namespace gemmsmith::harness
