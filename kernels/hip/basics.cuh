// What every AMD kernel shares. It needs none of HIP's headers, so it spells out those of their
// names that code for all GPUs uses.
#pragma once

#include "gpu/types.cuh"

// The tests also compile this source for the host, with their own versions of these.
#ifdef __HIP__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define GLOBAL_MEMORY __attribute__((address_space(1)))
#define DEVICE __device__ inline __attribute__((always_inline))
#define PIN(value) asm volatile("" : "+v"(value))
namespace gemmsmith {
extern __shared__ __attribute__((aligned(128))) char shared[];

/// The kernel's one argument. The compiler would load all of it at the start and keep it, in more
/// scalar registers than there are. What is read through this is loaded after it.
template <class T>
DEVICE const T& reread(const T&) {
  auto* argument =
      (const __attribute__((address_space(4))) T*)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(argument));
  return *(const T*)argument;
}
}  // namespace gemmsmith
#endif
#define __grid_constant__

#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define gridDim (Index{__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x()})

namespace gemmsmith {

constexpr int kWarpLanes = 64;
constexpr bool kCopiesAsync = false;

struct Index {
  u32 x;
};
struct int2 {
  int x, y;
};

struct alignas(8) uint2 {
  u32 x, y;
};

template <class T, int kCount>
using Lanes [[gnu::vector_size(sizeof(T) * kCount)]] = T;

template <class To>
DEVICE To bit_cast(const auto& from) {
  return __builtin_bit_cast(To, from);
}

DEVICE int min(int x, int y) { return x < y ? x : y; }
DEVICE int max(int x, int y) { return x > y ? x : y; }
DEVICE u32 __umulhi(u32 x, u32 y) { return u64{x} * y >> 32; }

DEVICE u32 __byte_perm(u32 x, u32 y, u32 selectors) {
  const auto byte = [&](int i) {
    return u32(u8((u64{y} << 32 | x) >> (selectors >> 4 * i & 7) * 8)) << 8 * i;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE int afresh(int value) {
  PIN(value);
  return value;
}
DEVICE void fetch_now(auto& value) { PIN(value); }

/// Code for all GPUs thinks in runs of 32 lanes, of which a wave has two.
DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return __builtin_amdgcn_readfirstlane(threadIdx.x / kWarpLanes); }

/// For these two, both runs of the wave hold the same values.
DEVICE int from_lane(int value, int lane) { return __builtin_amdgcn_readlane(value, lane); }
DEVICE int count_lanes(bool holds) {
  return __builtin_popcount(u32(__builtin_amdgcn_ballot_w64(holds)));
}

DEVICE int from_lower_lane(int value, int distance) {
  const int source = threadIdx.x % kWarpLanes - (lane() >= distance ? distance : 0);
  return __builtin_amdgcn_ds_bpermute(4 * source, value);
}
DEVICE float from_other_lane(float value, int bit) {
  const int source = threadIdx.x % kWarpLanes ^ bit;
  return bit_cast<float>(__builtin_amdgcn_ds_bpermute(4 * source, bit_cast<int>(value)));
}

DEVICE int over_lanes(int value, auto combine) {
  for (int bit = 1; bit < 32; bit *= 2)
    value = combine(value, bit_cast<int>(from_other_lane(bit_cast<float>(value), bit)));
  return value;
}
DEVICE int sum_of_lanes(int value) {
  return over_lanes(value, [](int x, int y) { return x + y; });
}
DEVICE int largest_of_lanes(int value) {
  return over_lanes(value, [](int x, int y) { return max(x, y); });
}

DEVICE int count_up(int* count) { return __atomic_fetch_add(count, 1, __ATOMIC_RELAXED); }

/// Blocks go to the XCDs by turns, and each XCD has an L2 of its own. They are renumbered so that
/// an XCD gets runs of neighbouring tiles, which share their operands.
DEVICE u32 block_rank() {
  constexpr u32 kXcds = CHIP == 0x90a ? 1 : 8, kRound = 32 * kXcds;
  const u32 first = blockIdx.x / kRound * kRound, blocks = min(gridDim.x - first, kRound);
  const u32 xcd = blockIdx.x % kXcds, turn = blockIdx.x % kRound / kXcds;
  return first + xcd * (blocks / kXcds) + min(xcd, blocks % kXcds) + turn;
}

/// No kernel starts before the one before it has ended.
DEVICE void release_next_kernel() {}
DEVICE void follow_previous_kernel(bool) {}
DEVICE void prefetch_to_l2(const void*) {}

/// Choosing between addresses, and not whether to load, keeps branches out of the main loop.
template <int kCount>
DEVICE Words<kCount> load_or_zeros(const void* from, bool exists) {
  using Vector = Lanes<u32, kCount>;
  static __device__ Vector zeros;
  return bit_cast<Words<kCount>>(*(const GLOBAL_MEMORY Vector*)(exists ? from : &zeros));
}

/// These chips have no such copy. Only discarded code names them.
template <int kSize>
DEVICE void copy_async(int to, const void* from, bool exists);
template <class T>
DEVICE T* advanced(T* data, u32 count, u32 bytes);
DEVICE void commit_copies() {}
template <int kPending>
DEVICE void wait_for_copies() {}

}  // namespace gemmsmith
