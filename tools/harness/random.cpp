#include "harness/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <mutex>
#include <numbers>

#include "harness/elements.h"

namespace gemmsmith::harness {
namespace {

constexpr double kIntegerDeviation = 48;
constexpr int kPoolBits = 16;

double deviation(Type type) { return type == int8 || type == int32 ? kIntegerDeviation : 1; }

// Drawing from a pool of encoded elements takes 16 random bits and a copy.
const Bytes& pool(Type type) {
  static std::array<Bytes, static_cast<int>(int32) + 1> pools;
  static std::array<std::once_flag, pools.size()> filled;
  const auto index = static_cast<std::size_t>(type);
  std::call_once(filled.at(index), [&] {
    Random random{index};
    std::vector<double> values(1 << kPoolBits);
    for (double& value : values) {
      const double radius = std::sqrt(-2 * std::log(1 - random.real()));
      value = deviation(type) * radius * std::cos(2 * std::numbers::pi * random.real());
    }
    pools[index] = encode_all(type, values);
  });
  return pools[index];
}

template <std::size_t size>
void draw(const std::byte* pool, std::span<std::byte> elements, Random random) {
  constexpr std::size_t kStep = 64 / kPoolBits * size;
  const auto draw_some = [&](std::size_t first, std::size_t bytes) {
    std::uint64_t bits = random.next();
    for (std::size_t i = 0; i < bytes; i += size, bits >>= kPoolBits) {
      std::memcpy(&elements[first + i], pool + static_cast<std::uint16_t>(bits) * size, size);
    }
  };
  std::size_t done = 0;
  for (; done + kStep <= elements.size(); done += kStep) draw_some(done, kStep);
  draw_some(done, elements.size() - done);
}

}  // namespace

std::vector<std::int64_t> even_sample(std::int64_t total, std::int64_t count) {
  count = std::min(count, total);
  if (count == 0) return {};
  Random random{static_cast<std::uint64_t>(total)};
  std::vector<std::int64_t> chosen(count);
  for (std::int64_t i = 0; i < count; ++i) {
    chosen[i] = random.between(total * i / count, total * (i + 1) / count - 1);
  }
  chosen.front() = 0;
  chosen.back() = total - 1;
  return chosen;
}

void fill_normal(Type type, std::span<std::byte> elements, Random random) {
  const int size = size_of(type);
  const auto draw_elements = size == 1 ? draw<1> : size == 2 ? draw<2> : draw<4>;
  draw_elements(pool(type).data(), elements, random);
}

void fill_whole(Type type, std::span<std::byte> elements, Random random) {
  const Bytes choices = encode_all(type, std::array{-1.0, 0.0, 1.0});
  const std::size_t size = size_of(type);
  for (std::size_t i = 0; i < elements.size(); i += size) {
    std::memcpy(&elements[i], &choices[random.between(0, 2) * size], size);
  }
}

void fill_scales(Type scaled, std::span<std::byte> scales, Random random) {
  for (std::size_t i = 0; i < scales.size(); i += sizeof(float)) {
    const auto scale = static_cast<float>((0.4 + 1.2 * random.real()) / deviation(scaled));
    std::memcpy(&scales[i], &scale, sizeof scale);
  }
}

}  // namespace gemmsmith::harness
