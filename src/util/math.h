#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace gemmsmith {

template <std::integral T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Whether 128 bytes of a row may lie across two cache lines, with rows this many bytes apart.
constexpr bool straddles_lines(std::uint64_t stride) {
  return stride % 128 != 0 && 128 % stride != 0;
}

/// `bytes` is a power of two.
inline bool is_aligned(const void* pointer, std::uintptr_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(pointer) & (bytes - 1)) == 0;
}

}  // namespace gemmsmith
