// The bytes that a tensor occupies, and whether two tensors share any.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gemmsmith {

/// A run of `length` bytes from `data`, repeated along each axis. It may be empty.
struct Region {
  struct Axis {
    /// The stride counts bytes, and is not negative.
    std::int64_t count = 1, stride = 0;
  };

  std::string_view name;
  const void* data = nullptr;
  std::int64_t length = 0;
  std::array<Axis, 3> axes{};

  /// From its first byte to the end of its last.
  [[nodiscard]] std::int64_t span() const;
};

/// Whether two spans of bytes may meet. Most tensors are told apart by this alone.
inline bool spans_meet(const void* x, std::int64_t x_bytes, const void* y, std::int64_t y_bytes) {
  const auto i = reinterpret_cast<std::uintptr_t>(x), j = reinterpret_cast<std::uintptr_t>(y);
  return i < j + y_bytes && j < i + x_bytes;
}

/// True only if some byte lies in both. The search for one is short, and gives up with false on
/// strides that have little in common.
bool certainly_overlap(const Region& x, const Region& y);

}  // namespace gemmsmith
