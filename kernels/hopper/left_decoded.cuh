// Threads read Left from shared memory, and hand it to the tensor cores decoded, in registers.
#pragma once

#include "hopper/decode.cuh"
#include "hopper/wgmma.cuh"

namespace gemmsmith::hopper {

/// The part of a slab that meets one box of Right. It lives while its multiplies are issued.
///
/// The stage needs no proxy fence: it is released only when the multiplies that took these values
/// have ended.
class LeftOperand {
 public:
  /// A thread's share of a slice is two pairs, 8 elements apart, in each of two rows. The weights
  /// lie as the checkpoint has them, so no wider load can fetch more of what it needs.
  DEVICE LeftOperand(const Ring& ring, u32 slab, int box) {
    const int row = threadIdx.x / 32 % 4 * 16 + lane() / 4;
    const int first = ring.stage_at() + slab * 16 + lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int at = first + swizzled(row, 4 * box + i / 4) + i % 2 * 1024 + i / 2 % 2 * 8;
      u32& word = slices_[i / 4].of[i % 4];
      word = decode({*shared_at<u16>(at), 0});
      asm volatile("" : "+r"(word));  // Or else decoding sinks among the multiplies.
    }
    begin_multiplies();
  }

  /// The next box is decoded while this one multiplies, into the registers of the one before.
  DEVICE ~LeftOperand() {
    commit_multiplies();
    wait_for_multiplies<1>();
  }

  DEVICE const Words<4>& slice(int i) const { return slices_[i]; }

 private:
  Words<4> slices_[4];
};

}  // namespace gemmsmith::hopper
