// The GPUs that gemmsmith has kernels for.
#pragma once

#include <span>
#include <string_view>

namespace gemmsmith::gpu {

enum class Vendor { nvidia, amd };

/// What a chip's matrix instructions make of FP8.
enum class Fp8 {
  none,
  /// e4m3 and e5m2, which the kernel turns into f16.
  widened,
  /// e4m3 and e5m2.
  ocp,
  /// e4m3fnuz.
  fnuz,
};

struct Architecture {
  /// The target's.
  std::string_view name;
  Vendor vendor;
  /// The compute capability, or the hexadecimal digits after "gfx".
  int number;
  Fp8 fp8;
  /// Bytes of shared memory that a block may have.
  int shared_bytes;
  /// Those of a typical card. Rates are for a nanosecond: 16-bit multiply-adds on one
  /// multiprocessor, and bytes from memory.
  int sms;
  double multiply_rate, memory_rate;
  /// How far its kernels have been tested.
  std::string_view evidence;
  /// Such a chip shares its code with no other.
  bool is_jetson = false;

  [[nodiscard]] bool is_amd() const { return vendor == Vendor::amd; }
  [[nodiscard]] int lanes() const { return is_amd() ? 64 : 32; }
  /// A kernel can start while the one before it drains.
  [[nodiscard]] bool launches_early() const { return !is_amd() && number >= 90; }
};

/// Hopper's own comes first.
std::span<const Architecture> architectures();

/// Null if there is none.
const Architecture* find_architecture(std::string_view name);
/// The best one whose code an NVIDIA chip runs, or null.
const Architecture* architecture_for(int capability);

}  // namespace gemmsmith::gpu
