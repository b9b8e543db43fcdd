// Comes before a kernel's own text when it is compiled for the host: the compiler's builtins, and
// what kernels/hip/basics.cuh leaves to the tests.
#pragma once

#include "machine.h"

#define __host__
#define __device__
#define __global__ __attribute__((visibility("default")))
#define __shared__ static
#define __launch_bounds__(...)
#define GLOBAL_MEMORY
#define DEVICE inline
#define PIN(value)
// Kernels only pass it on, for which a host may lack the support routines.
#define __bf16 short

namespace gemmsmith {
static char*& shared = emulator::emulated_place.shared;

const auto& reread(const auto& argument) { return argument; }
}  // namespace gemmsmith

namespace gemmsmith::emulator {

inline unsigned long long ask(Request request) {
  emulated_execute(request);
  return request.result;
}

template <int kDepth, Format kA, Format kB, class Factor, class Sums>
Sums mfma(Factor a, Factor b, Sums sums) {
  constexpr int kBytes = kA <= Format::xf32 ? 4 : kA <= Format::f16 ? 2 : 1;
  static_assert(sizeof(Factor) * kLanes == 16 * kDepth * kBytes && sizeof(Sums) == 16);
  Request request{Request::Kind::mfma, 0, 0, 0, kDepth, kA, kB, &a, &b, &sums};
  emulated_execute(request);
  return sums;
}

template <class Params>
void call(void (*kernel)(Params), const void* argument) {
  kernel(*static_cast<const Params*>(argument));
}
template <class Params>
constexpr unsigned long argument_bytes(void (*)(Params)) {
  return sizeof(Params);
}

/// The chip's own function flushes a subnormal result to zero.
inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }

}  // namespace gemmsmith::emulator

#define EMULATOR ::gemmsmith::emulator
#define ASK(kind, ...) EMULATOR::ask({EMULATOR::Request::Kind::kind, __VA_ARGS__})
#define MFMA(depth, of_a, of_b, a, b, sums, ...) \
  EMULATOR::mfma<depth, EMULATOR::Format::of_a, EMULATOR::Format::of_b>(a, b, sums)

#define __builtin_amdgcn_workitem_id_x() EMULATOR::emulated_place.thread
#define __builtin_amdgcn_workgroup_id_x() EMULATOR::emulated_place.block
#define __builtin_amdgcn_workgroup_size_x() EMULATOR::emulated_place.block_size
#define __builtin_amdgcn_grid_size_x() EMULATOR::emulated_place.grid_size

#define __builtin_amdgcn_fence(...)
#define __builtin_amdgcn_sched_barrier(...)
#define __builtin_amdgcn_s_barrier() ASK(barrier)
#define __builtin_amdgcn_readfirstlane(value) int(ASK(first_lane, int(value)))
#define __builtin_amdgcn_readlane(value, lane) int(ASK(read_lane, value, lane))
#define __builtin_amdgcn_ds_bpermute(address, value) int(ASK(permute, value, (address) / 4))
#define __builtin_amdgcn_ballot_w64(holds) ASK(ballot, holds)

#define __builtin_amdgcn_exp2f(x) EMULATOR::flushed(__builtin_exp2f(x))
#define __builtin_amdgcn_rcpf(x) EMULATOR::flushed(1 / EMULATOR::flushed(x))

#define __builtin_amdgcn_mfma_f32_16x16x4f32(...) MFMA(4, f32, f32, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32(...) MFMA(8, xf32, xf32, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(...) MFMA(16, bf16, bf16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf16(...) MFMA(32, bf16, bf16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(...) MFMA(16, f16, f16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_f16(...) MFMA(32, f16, f16, __VA_ARGS__)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(...) MFMA(16, i8, i8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(...) MFMA(32, i8, i8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_i32_16x16x64_i8(...) MFMA(64, i8, i8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(...) MFMA(32, fp8, fp8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_fp8_bf8(...) MFMA(32, fp8, bf8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_fp8(...) MFMA(32, bf8, fp8, __VA_ARGS__)
#define __builtin_amdgcn_mfma_f32_16x16x32_bf8_bf8(...) MFMA(32, bf8, bf8, __VA_ARGS__)
