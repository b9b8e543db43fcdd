// The small kernels around a convolution. Each adds in a fixed order.
#pragma once

#include "gpu/chore_params.h"
#include "gpu/elements.cuh"

namespace gemmsmith {

/// Writes the sum of `parts` arrays that follow one another. With one it rearranges, and with none
/// it clears.
template <class In, class From, class Out, class To>
DEVICE void copy(const ChoreParams& p) {
  const u64 threads = gridDim.x * kChoreThreads;
  for (u64 i = blockIdx.x * kChoreThreads + threadIdx.x; i < p.count; i += threads) {
    const In* term = static_cast<const In*>(p.from) + From::at(i);
    float sum = 0;
    // Partial sums are loaded many at once, even the last few.
    constexpr int kAtOnce = sizeof(In) == 4 ? 24 : 1;
    for (int first = 0; first < p.parts; first += kAtOnce) {
      float terms[kAtOnce];
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j, term += p.count) {
        terms[j] = first + j < p.parts ? widen(*term) : 0;
      }
#pragma unroll
      for (const float x : terms) sum += x;
    }
    static_cast<Out*>(p.to)[To::at(i)] = narrow<Out>(sum, sum).low;
  }
}

/// Writes `parts` partial sums for each of `kChannels` channels, which lie `kStride` apart.
/// `Terms` finds a channel's elements. A block takes `kAbreast` channels at a time.
template <class In, class Terms, int kChannels, i64 kStride, int kAbreast>
DEVICE void total(const ChoreParams& p) {
  constexpr int kRuns = ceil_div(kChannels, kAbreast), kDeep = kChoreThreads / kAbreast;
  __shared__ float sums[kChoreThreads];
  for (u32 task = blockIdx.x; task < u32(kRuns * p.parts); task += gridDim.x) {
    const u32 part = task / kRuns, channel = task % kRuns * kAbreast + threadIdx.x % kAbreast;
    const In* terms = static_cast<const In*>(p.from) + channel * kStride;
    const u64 count = channel < kChannels ? p.count : 0;
    float sum = 0;
    // A loop that the compiler unrolls would wait for each load before it starts the next.
    constexpr int kAtOnce = 8;
    for (u64 i = part * kDeep + threadIdx.x / kAbreast; i < count;) {
      In loaded[kAtOnce];
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j, i += p.parts * kDeep) {
        const In* term = terms + Terms::at(i);
        loaded[j] = i < count ? *term : In{};
      }
#pragma unroll
      for (const In x : loaded) sum += widen(x);
    }
    __syncthreads();
    sums[threadIdx.x] = sum;
    for (int half = kChoreThreads / 2; half >= kAbreast; half /= 2) {
      __syncthreads();
      if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x < kAbreast && channel < kChannels) {
      static_cast<float*>(p.to)[part * kChannels + channel] = sums[threadIdx.x];
    }
  }
}

}  // namespace gemmsmith
