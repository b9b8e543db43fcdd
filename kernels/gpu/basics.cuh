// Small helpers for every GPU. Like all of this folder, they follow a vendor's `basics.cuh` and
// `numbers.cuh`, which the emitter puts first.
#pragma once

namespace gemmsmith {

DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
DEVICE u32 to_bits(int x) { return x; }

__host__ __device__ constexpr int ceil_div(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}
DEVICE int clamp(int value, int low, int high) { return min(max(value, low), high); }
DEVICE bool is_aligned(const void* data, i64 stride_bytes, int bytes) {
  return ((reinterpret_cast<u64>(data) | stride_bytes) & (bytes - 1)) == 0;
}

/// Combines the values of this lane and all lower ones.
template <class Combine>
DEVICE int scan(int value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int lower = from_lower_lane(value, distance);
    if (lane() >= distance) value = combine(value, lower);
  }
  return value;
}

/// The next kernel is released before the wait, and so may start while the previous one still runs.
DEVICE void join_kernels(bool release_next) {
  if (release_next) release_next_kernel();
  follow_previous_kernel(false);
}

#define INLINED __attribute__((always_inline))

/// Calls an `INLINED` lambda with 0 to `kCount` - 1. `#pragma unroll` gives up silently on a long
/// loop, whose arrays then leave the registers.
template <int kCount, class Body>
DEVICE void unrolled(const Body& body) {
  if constexpr (kCount > 0) {
    unrolled<kCount - 1>(body);
    body(kCount - 1);
  }
}

template <class T>
DEVICE T* shared_at(int offset) {
  return reinterpret_cast<T*>(shared + offset);
}

/// The offset of a 16-byte unit among rows of 128 bytes, under the swizzle that spreads each
/// column of units over all banks.
DEVICE int swizzled(int row, int unit) { return row * 128 + (unit ^ row % 8) * 16; }

}  // namespace gemmsmith
