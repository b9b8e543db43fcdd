// What an emulated kernel asks of the machine that runs it. It includes nothing, as kernels are
// compiled with it.
#pragma once

namespace gemmsmith::emulator {

constexpr int kLanes = 64;

/// `fp8` and `bf8` are FNUZ before gfx950. `xf32` has 10 bits of mantissa.
enum class Format { f32, xf32, bf16, f16, fp8, bf8, i8 };

/// One lane's part in an instruction that the whole wave executes.
struct Request {
  enum class Kind { end, barrier, first_lane, read_lane, permute, ballot, mfma };

  Kind kind = Kind::end;
  /// Of the instructions that move values: the operand, the lane to read, and the result.
  int value = 0, lane = 0;
  unsigned long long result = 0;
  /// Of an MFMA of 16 x 16 x `depth`: the lane's registers.
  int depth = 0;
  Format a_format = Format::f32, b_format = Format::f32;
  const void *a = nullptr, *b = nullptr;
  void* sums = nullptr;
};

/// The registers that tell the running thread where it is, and its block's LDS.
struct Place {
  unsigned thread, block, block_size, grid_size;
  char* shared;
};

extern "C" {
[[gnu::visibility("default")]] extern Place emulated_place;
/// Returns when all lanes of the wave have asked, and the instruction is done.
[[gnu::visibility("default")]] void emulated_execute(Request& request);
}

}  // namespace gemmsmith::emulator
