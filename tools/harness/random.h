// Random choices and data that are the same on every machine and standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

#include "gemmsmith/problem.h"

namespace gemmsmith::harness {

/// SplitMix64.
class Random {
 public:
  /// Each list of keys starts an unrelated sequence.
  Random(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) state_ = next() ^ key;
    state_ = next();
  }

  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  /// Both bounds are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
  }
  /// From 0 up to 1.
  double real() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return real() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::uint64_t state_ = 0;
};

/// Rising numbers below `total`: all of them, or `count` (at least 2) with the first and the last.
/// The others lie at random places in equal runs, so as not to keep step with tiles.
std::vector<std::int64_t> even_sample(std::int64_t total, std::int64_t count);

/// Fills with normally distributed elements: of deviation 48 for integers, and else 1.
/// A shorter fill from the same `random` gives the first elements of a longer one.
void fill_normal(Type type, std::span<std::byte> elements, Random random);

/// Fills with -1, 0 and 1.
void fill_whole(Type type, std::span<std::byte> elements, Random random);

/// Fills with f32 scales, spread over a factor of 4, that bring `fill_normal`'s elements of type
/// `scaled` near 1.
void fill_scales(Type scaled, std::span<std::byte> scales, Random random);

}  // namespace gemmsmith::harness
