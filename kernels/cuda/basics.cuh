// Types and instructions that every NVIDIA kernel shares.
#pragma once

// These warnings only say that a constant has made some code dead.
#pragma nv_diag_suppress 39, 177, 179, 186, 550

#define DEVICE __device__ __forceinline__
#define PTX(text) asm volatile(text ::: "memory")

namespace gemmsmith {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

enum class Form { dense, strided, pointers, groups, experts, masked };
enum class Extent { scalar, m, n, matrix };
enum class Gating { none, halves, interleaved };

DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
DEVICE u32 to_bits(int x) { return x; }

__host__ __device__ constexpr int ceil_div(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}
DEVICE int clamp(int value, int low, int high) { return min(max(value, low), high); }
DEVICE bool is_aligned(const void* data, i64 stride_bytes, int bytes) {
  return ((reinterpret_cast<u64>(data) | stride_bytes) & (bytes - 1)) == 0;
}

/// Keeps what is derived from `value` inside a loop, where hoisting it would cost registers.
DEVICE int afresh(int value) {
  asm volatile("" : "+r"(value));
  return value;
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

constexpr u32 kAllLanes = ~0u;
DEVICE int lane() { return threadIdx.x % 32; }
/// The shuffle tells the compiler that the result is uniform across the warp.
DEVICE int warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

/// Makes ptxas keep a value in a register, and not work it out again in each round of a loop.
DEVICE u32 kept(u32 value) { return __shfl_sync(kAllLanes, value, lane()); }

DEVICE void sync_threads(int barrier, int count) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(count) : "memory");
}

DEVICE void follow_previous_kernel(bool release_next) {
  PTX("griddepcontrol.wait;");
  if (release_next) PTX("griddepcontrol.launch_dependents;");
}

extern __shared__ __align__(1024) char shared[];

template <class T>
DEVICE T* shared_at(int offset) {
  return reinterpret_cast<T*>(shared + offset);
}
/// Instructions name shared memory by a 32-bit address.
DEVICE u32 shared_address(int offset) { return u32(__cvta_generic_to_shared(shared)) + offset; }

#define CP_ASYNC(form)                                                     \
  asm volatile("{.reg .pred zero; setp.eq.b32 zero, %3, 0; cp.async." form \
               " [%0], [%1], %2, zero;}" ::"r"(shared_address(to)),        \
               "l"(from), "n"(kSize), "r"(int{exists})                     \
               : "memory")

/// Starts to copy `kSize` bytes to shared memory, or as many zeros if the source does not exist.
template <int kSize>
DEVICE void copy_async(int to, const void* from, bool exists) {
  if constexpr (kSize == 16) {
    CP_ASYNC("cg.shared.global.L2::128B");
  } else {
    CP_ASYNC("ca.shared.global");
  }
}

/// The offset of a 16-byte unit among rows of 128 bytes, under the swizzle that spreads each
/// column of units over all banks.
DEVICE int swizzled(int row, int unit) { return row * 128 + (unit ^ row % 8) * 16; }

}  // namespace gemmsmith
