// What the planner knows of a CPU.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gemmsmith::cpu {

/// What one lane multiplies and adds up in one instruction: elements that follow each other in K.
enum class Word { f32, two_int16, two_bf16, four_int8 };

constexpr int elements_in(Word word) {
  return word == Word::f32 ? 1 : word == Word::four_int8 ? 4 : 2;
}

/// A family of vector units. LLVM can build the kernels of each for any CPU, if `emulated`.
struct Isa {
  std::string_view name;
  /// 32-bit lanes in a vector register, and how many registers there are.
  int lanes = 0, registers = 0;
  /// Converts between f16 and f32 in one instruction.
  bool converts_f16 = false;
  /// What elements of those types become. Other types become f32.
  Word int8_word = Word::f32, bf16_word = Word::f32;
  /// What LLVM needs to know of it when it is not the host's.
  std::string_view triple, features;
  /// The CPU lacks it, so its kernels use no intrinsic.
  bool emulated = false;
};

inline constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
// clang-format off
inline constexpr Isa
    kAvx512Bf16{"avx512bf16", 16, 32, true, Word::four_int8, Word::two_bf16, kX86,
                "+avx512f,+avx512bw,+avx512vl,+avx512vnni,+avx512bf16"},
    kAvx512Vnni{"avx512vnni", 16, 32, true, Word::four_int8, Word::f32, kX86,
                "+avx512f,+avx512bw,+avx512vl,+avx512vnni"},
    kAvx512{"avx512", 16, 32, true, Word::two_int16, Word::f32, kX86,
            "+avx512f,+avx512bw,+avx512vl"},
    kAvx2{"avx2", 8, 16, true, Word::two_int16, Word::f32, kX86, "+avx2,+fma,+f16c"},
    kNeon{"neon", 4, 32, true, Word::f32, Word::f32, "aarch64-unknown-linux-gnu", "+neon"},
    kGeneric{"generic", 4, 16, false, Word::f32, Word::f32, "", ""};
// clang-format on
/// Each comes before those that it includes.
inline constexpr std::array kIsas{kAvx512Bf16, kAvx512Vnni, kAvx512, kAvx2, kNeon, kGeneric};

struct Machine {
  Isa isa = kGeneric;
  /// The cores that this process may run on, and the second-level cache of each.
  int cores = 1;
  std::int64_t l2_bytes = 0;
  /// `isa` is not the CPU's own, and kernels are to use no instruction beyond it.
  bool narrowed = false;
};

/// This CPU. $GEMMSMITH_CPU_ISA names an `Isa` to use in place of its own. One that the CPU lacks
/// is emulated with what it has.
Machine host_machine();

}  // namespace gemmsmith::cpu
