// The argument of the small kernels around a convolution. The host fills it in.
#pragma once

namespace gemmsmith {

constexpr int kChoreThreads = 256;

struct ChoreParams {
  const void* from;
  void* to;
  /// What a copy writes, or what a total adds up for each channel.
  unsigned long long count;
  int parts;
  /// With `release_first`, the next kernel may start before the previous one has ended.
  bool release_next = false, release_first = false;
};

}  // namespace gemmsmith
