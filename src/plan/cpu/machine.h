// What the planner knows of a CPU.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gemmsmith::cpu {

/// A family of vector units. Kernels use no intrinsic of any, so LLVM can build each for any CPU.
struct Isa {
  std::string_view name;
  /// 32-bit lanes in a vector register, and how many registers there are.
  int lanes = 0, registers = 0;
  /// Converts between f16 and f32 in one instruction.
  bool converts_f16 = false;
  /// Multiplies pairs of 16-bit integers and adds each pair, in one instruction.
  bool multiplies_pairs = false;
  /// What LLVM needs to know of it when it is not the host's.
  std::string_view triple, features;
};

inline constexpr Isa kAvx2{
    "avx2", 8, 16, true, true, "x86_64-unknown-linux-gnu", "+avx2,+fma,+f16c"};
inline constexpr Isa kAvx512{
    "avx512", 16, 32, true, true, "x86_64-unknown-linux-gnu", "+avx512f,+avx512bw,+avx512vl"};
inline constexpr Isa kNeon{"neon", 4, 32, true, false, "aarch64-unknown-linux-gnu", "+neon"};
inline constexpr Isa kGeneric{"generic", 4, 16, false, false, "", ""};
inline constexpr std::array kIsas{kAvx2, kAvx512, kNeon, kGeneric};

struct Machine {
  Isa isa = kGeneric;
  /// The cores that this process may run on, and the second-level cache of each.
  int cores = 1;
  std::int64_t l2_bytes = 0;
  /// The CPU has instructions beyond `isa`, which kernels are to leave unused.
  bool narrowed = false;
};

/// This CPU. $GEMMSMITH_CPU_ISA names an `Isa` to use in place of its own. One that
/// the CPU lacks gives only the shape of the kernels, which are built from what it has.
Machine host_machine();

}  // namespace gemmsmith::cpu
