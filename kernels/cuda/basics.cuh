// Types and instructions that every NVIDIA kernel shares.
#pragma once

#include "gpu/types.cuh"

// These warnings only say that a constant has made some code dead.
#pragma nv_diag_suppress 39, 177, 179, 186, 550

#define DEVICE __device__ __forceinline__
#define PTX(text) asm volatile(text ::: "memory")

namespace gemmsmith {

constexpr int kWarpLanes = 32;
constexpr bool kCopiesAsync = true;

/// Keeps what is derived from `value` inside a loop, where hoisting it would cost registers.
DEVICE int afresh(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Keeps the load of a 64-bit value from being put off until its use.
DEVICE void fetch_now(auto& value) { asm volatile("" : "+l"(value)); }

/// A kernel's argument takes no registers here: instructions read it where it lies.
DEVICE const auto& reread(const auto& argument) { return argument; }

constexpr u32 kAllLanes = ~0u;
DEVICE int lane() { return threadIdx.x % 32; }
/// The shuffle tells the compiler that the result is uniform across the warp.
DEVICE int warp() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

DEVICE int from_lane(int value, int lane) { return __shfl_sync(kAllLanes, value, lane); }
DEVICE int count_lanes(bool holds) { return __popc(__ballot_sync(kAllLanes, holds)); }
DEVICE int sum_of_lanes(int value) { return __reduce_add_sync(kAllLanes, value); }
DEVICE int largest_of_lanes(int value) { return __reduce_max_sync(kAllLanes, value); }
DEVICE int from_lower_lane(int value, int distance) {
  return __shfl_up_sync(kAllLanes, value, distance);
}
DEVICE float from_other_lane(float value, int bit) {
  return __shfl_xor_sync(kAllLanes, value, bit);
}

/// Adds 1 to a count in shared memory, and returns what that was.
DEVICE int count_up(int* count) { return atomicAdd(count, 1); }

/// The block's place in the order in which tiles are dealt out.
DEVICE u32 block_rank() { return blockIdx.x; }

/// Makes ptxas keep a value in a register, and not work it out again in each round of a loop.
DEVICE u32 kept(u32 value) { return __shfl_sync(kAllLanes, value, lane()); }

DEVICE void sync_threads(int barrier, int count) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(count) : "memory");
}

DEVICE void release_next_kernel() {
#if CHIP >= 90
  PTX("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void follow_previous_kernel(bool release_next) {
#if CHIP >= 90
  PTX("griddepcontrol.wait;");
#endif
  if (release_next) release_next_kernel();
}

/// L2 sees every write, so this may come before the wait for the previous kernel.
DEVICE void prefetch_to_l2(const void* data) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
}

extern __shared__ __align__(1024) char shared[];

/// Instructions name shared memory by a 32-bit address.
DEVICE u32 shared_address(int offset) { return u32(__cvta_generic_to_shared(shared)) + offset; }

#define CP_ASYNC(form)                                                     \
  asm volatile("{.reg .pred zero; setp.eq.b32 zero, %3, 0; cp.async." form \
               " [%0], [%1], %2, zero;}" ::"r"(shared_address(to)),        \
               "l"(from), "n"(kSize), "r"(int{exists})                     \
               : "memory")

/// Starts to copy `kSize` bytes to shared memory, or as many zeros if the source does not exist.
/// Copies that pass L1 by are slow unless neighbouring lanes write the same line.
template <int kSize, bool kThroughL1 = (kSize < 16)>
DEVICE void copy_async(int to, const void* from, bool exists) {
  if constexpr (!kThroughL1) {
    CP_ASYNC("cg.shared.global.L2::128B");
  } else {
    CP_ASYNC("ca.shared.global");
  }
}

/// The address `count` times `bytes` further on, in one instruction that no optimiser takes apart.
template <class T>
DEVICE T* advanced(T* data, u32 count, u32 bytes) {
  asm("{.reg .b32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.u32 low, %1, %2, low;"
      " madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high};}"
      : "+l"(data)
      : "r"(count), "r"(bytes));
  return data;
}

/// Closes a group of copies.
DEVICE void commit_copies() { PTX("cp.async.commit_group;"); }
/// Returns when all but the thread's latest `kPending` groups have landed.
template <int kPending>
DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

template <int kCount>
DEVICE Words<kCount> load_or_zeros(const void* from, bool exists) {
  return exists ? *static_cast<const Words<kCount>*>(from) : Words<kCount>{};
}

}  // namespace gemmsmith
